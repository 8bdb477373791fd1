"""An SVG bar chart of frit's speed relative to the best peer, on a logarithmic axis."""

import math
from collections.abc import Sequence
from html import escape

from bench.results import PEERS, Row

WIDTH, ROW_HEIGHT, TOP = 720, 22, 64
#: The bars lie between these. Names are to their left, and figures to their right.
LEFT, RIGHT = 180, 530
WIN, LOSS, INK, GRID = "#2b6cb0", "#dd6b20", "#222", "#ddd"


def svg(rows: Sequence[Row]) -> str:
    doublings = [math.log2(row.speedup) for row in rows]
    low, high = math.floor(min(-1, *doublings)), math.ceil(max(1, *doublings))
    bottom = TOP + ROW_HEIGHT * len(rows)

    def x_of(doubling: float) -> float:
        return LEFT + (RIGHT - LEFT) * (doubling - low) / (high - low)

    # A background of its own keeps the text readable on a dark page.
    parts = [
        _box(0, 0, WIDTH, bottom + 12, "white"),
        _text(WIDTH / 2, 24, "frit's speed relative to the fastest peer", "middle"),
    ]
    for tick in range(low, high + 1):
        parts.append(_box(x_of(tick) - 0.5, TOP, 1, bottom - TOP, GRID if tick else INK))
        parts.append(_text(x_of(tick), TOP - 8, f"{2**tick:g}x", "middle"))
    for index, (row, doubling) in enumerate(zip(rows, doublings, strict=True)):
        y = TOP + ROW_HEIGHT * index
        start, end = sorted((x_of(0), x_of(doubling)))
        parts += [
            _text(LEFT - 12, y + 15, row.workload, "end"),
            _box(start, y + 4, end - start, ROW_HEIGHT - 8, WIN if doubling >= 0 else LOSS),
            _text(RIGHT + 58, y + 15, f"{row.speedup:.2f}x", "end"),
            _text(RIGHT + 68, y + 15, PEERS[row.best_peer], "start"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 12}" '
        f'viewBox="0 0 {WIDTH} {bottom + 12}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])


def _box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:g}" width="{width:.1f}" height="{height:g}" fill="{fill}"/>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'

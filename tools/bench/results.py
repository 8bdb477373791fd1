"""One workload's times, and the Markdown table of them all."""

import dataclasses
import statistics
from collections.abc import Sequence

#: The entries, and their titles.
PEERS = {
    "eager": "Eager",
    "inductor": "Inductor",
    "inductor+frozen": "Inductor frozen",
    "xla": "XLA",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
}
_FROZEN_PEERS = ("inductor+frozen", "ort", "openvino")
CONTESTANTS = PEERS | {"frit": "frit", "frit+frozen": "frit frozen"}


@dataclasses.dataclass(frozen=True)
class Row:
    workload: str
    #: For a call, of the entries that took part.
    seconds: dict[str, float]
    flops: int
    flops_per_second: float
    least_bytes: int
    copy_seconds: float
    is_model: bool = False

    @property
    def frit_seconds(self) -> float:
        """Frozen where there are weights, as three of the peers are."""
        return self.seconds.get("frit+frozen", self.seconds["frit"])

    @property
    def best_peer(self) -> str:
        return min(PEERS.keys() & self.seconds.keys(), key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.best_peer] / self.frit_seconds

    @property
    def least_seconds(self) -> float:
        return max(self.flops / self.flops_per_second, self.copy_seconds)

    @property
    def limit(self) -> str:
        if self.least_seconds > self.copy_seconds:
            return f"FMA, {self.flops_per_second / 1e9:.0f} GFLOP/s"
        return f"copy, {self.least_bytes / self.copy_seconds / 1e9:.0f} GB/s"


def table_line(row: Row) -> str:
    best = min(row.seconds.values())
    cells = []
    for name in CONTESTANTS:
        text = _milliseconds(row.seconds[name]) if name in row.seconds else ""
        cells.append(f"**{text}**" if row.seconds.get(name) == best else text)
    share = row.least_seconds / row.frit_seconds
    return _line([row.workload, *cells, f"{row.speedup:.2f}", row.limit, f"{share:.0%}"])


def table_head() -> str:
    titles = ["Workload", *CONTESTANTS.values(), "Speed-up", "Limit", "Share"]
    return _line(titles) + "\n" + "|---" * len(titles) + "|"


def summary(rows: Sequence[Row]) -> str:
    geomean = statistics.geometric_mean(row.speedup for row in rows)
    lines = [
        "Milliseconds for a call. The speed-up is frit's over the best peer, frozen where there",
        f"are weights, and its geometric mean is {geomean:.2f}. The limit is the longer of",
        "the FLOPs at the FMA peak and a copy of the least bytes. Work that mostly reads, or that",
        "writes in place, can outrun a copy.",
        "",
    ]
    if models := [row for row in rows if row.is_model]:
        lines += [_over_models(models, name) for name in ("frit+frozen", "frit")]
    for peer, title in PEERS.items():
        losses = [row.workload for row in rows if _loses(row, peer)]
        if any(peer in row.seconds for row in rows):
            lines.append(f"- Slower than {title}: {', '.join(losses) or 'none'}")
    return "\n".join(lines)


def markdown(rows: Sequence[Row]) -> str:
    return "\n".join([table_head(), *map(table_line, rows), "", summary(rows), ""])


def _over_models(rows: Sequence[Row], name: str) -> str:
    speedups = {row.workload: row.seconds[row.best_peer] / row.seconds[name] for row in rows}
    geomean = statistics.geometric_mean(speedups.values())
    worst = min(speedups, key=speedups.__getitem__)
    return (
        f"- Models, {CONTESTANTS[name]} over the best peer: geometric mean {geomean:.2f}, "
        f"worst {speedups[worst]:.2f} ({worst})"
    )


def _loses(row: Row, peer: str) -> bool:
    """Like against like: frit is frozen only against a peer that takes weights as constants."""
    ours = row.frit_seconds if peer in _FROZEN_PEERS else row.seconds["frit"]
    return row.seconds.get(peer, ours) < ours


def _milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"

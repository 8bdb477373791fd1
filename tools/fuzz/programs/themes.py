"""The kinds of program. Each brings together the inputs and the lines that some faults need."""

import dataclasses
import math
import random

from fuzz.programs import complex_lines
from fuzz.programs import templates as lines

#: For each axis, the sizes to draw it from.
Shapes = tuple[tuple[int, ...], ...]

#: An axis whose size changes between the calls.
VARYING: tuple[int, ...] = ()
#: They fall on both sides of the lengths of vectors and tiles.
SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 64, 100, 130)
CHANNELS = (1, 3, 8, 16, 20, 48, 48, 64, 72)
IMAGES: Shapes = ((1, 1, 2, 3), CHANNELS, (5, 12, 14, 23), (7, 12, 16, 24))
#: Large enough for a fast convolution algorithm to pay.
DEEP_IMAGES: Shapes = ((1,), (48, 64), (24, 26), (24, 23))
#: Long enough to stream.
SEQUENCES: Shapes = ((1, 2), (1, 2), (50, 129, 257, 700, 1100), (8, 24, 32, 64))
ROWS: Shapes = ((64, 300, 512, 700), (8, 32))

VALUES = (*lines.VALUES, *lines.FINITE_VALUES)
LAYERS = (*lines.LAYERS, *lines.FINITE_LAYERS)
BASICS = {lines.VIEWS: 3, VALUES: 6, lines.MUTATIONS: 3}
COMPLEX = {
    complex_lines.SOURCES: 3,
    complex_lines.VIEWS: 5,
    complex_lines.VALUES: 8,
    complex_lines.WRITES: 2,
}


@dataclasses.dataclass(frozen=True)
class Theme:
    #: Its share of the seeds, in thousandths.
    share: int
    #: How often to draw a line from each family.
    families: dict[tuple[str, ...], int]
    lines: tuple[int, int] = (2, 5)
    #: With none, the arguments have up to three axes of any `SIZES`.
    shapes: tuple[Shapes, ...] = ()
    #: What a `VARYING` axis has in one of the calls. It is short in the other.
    far_sizes: tuple[int, ...] = ()
    #: A few elements of most arguments have one of these values.
    spikes: tuple[float, ...] = ()
    #: Functions of larger values would be too sensitive to tell right from wrong.
    largest_value: float = 1e3
    most_elements: int = 300_000
    #: The chances that it has gradients, symbolic sizes, and frozen parameters if no gradients.
    learns: float = 0.5
    is_dynamic: float = 0.08
    is_frozen: float = 0.5
    is_large: bool = False
    #: The chance that an argument is complex.
    is_complex: float = 0


def _large(family: tuple[str, ...], shapes: Shapes, far_sizes: tuple[int, ...] = ()) -> Theme:
    return Theme(
        share=4 if far_sizes else 1,
        families={family: 3, lines.LIGHT: 1 if far_sizes else 0},
        lines=(2, 3) if family is lines.STRIDED else (1, 2 if far_sizes else 1),
        shapes=(shapes,),
        far_sizes=far_sizes,
        most_elements=3_000_000,
        learns=0.3 if family is lines.STRIDED else 1,
        is_dynamic=0.6 if far_sizes else 0,
        is_large=True,
    )


THEMES = {
    "plain": Theme(240, BASICS | {LAYERS: 1}, (3, 20)),
    "complex": Theme(50, BASICS | COMPLEX, (3, 10), is_dynamic=0.15, is_complex=0.7),
    "data-sizes": Theme(20, BASICS | {lines.DATA_SIZES: 8}),
    "control": Theme(20, BASICS | {lines.CONTROL: 8}),
    "selection": Theme(20, BASICS | {lines.SELECTIONS: 12}, shapes=(ROWS, IMAGES)),
    "caches": Theme(20, BASICS | {lines.CACHES: 12}, shapes=(SEQUENCES, IMAGES), learns=0.1),
    "models": Theme(140, BASICS | {LAYERS: 12}, (3, 8), (IMAGES, SEQUENCES)),
    "outliers": Theme(
        70,
        BASICS | {LAYERS: 4, lines.BESIDE_OUTLIERS: 12},
        shapes=(DEEP_IMAGES, ROWS, IMAGES),
        spikes=(1e4, 1e6, -1e6, 1e8),
        largest_value=1e10,
        learns=0.3,
    ),
    "extremes": Theme(
        110,
        {lines.VIEWS: 2, lines.VALUES: 6, lines.LAYERS: 3, lines.BESIDE_OUTLIERS: 12},
        (1, 4),
        shapes=(DEEP_IMAGES, ROWS, ROWS, IMAGES),
        spikes=(1e37, 1e37, -1e37, 1e19, math.inf, -math.inf, math.nan),
        largest_value=math.inf,
        learns=0.2,
    ),
    "collisions": Theme(50, BASICS | {lines.COLLISIONS: 12}, shapes=(ROWS,), largest_value=1e4),
    "freezing": Theme(
        90,
        BASICS | {LAYERS: 6, lines.FOLDED: 8, lines.EFFECTS: 3},
        shapes=(IMAGES, ROWS),
        learns=0,
        is_frozen=1,
    ),
    "effects": Theme(
        110, BASICS | {lines.MUTATIONS: 8, lines.EFFECTS: 2, lines.GATED: 6}, (2, 7), learns=0.2
    ),
    "sizes": Theme(
        50,
        BASICS | {LAYERS: 8},
        shapes=(((2, 3), (3, 4), VARYING, (5, 16)), ((2,), (4, 8), VARYING), (VARYING, (7, 32))),
        far_sizes=(255, 700, 1100, 2050),
        is_dynamic=1,
    ),
    "large-images": _large(lines.STRIDED, ((2,), (3,), VARYING, VARYING), (360, 480, 641)),
    "large-attention": _large(lines.ATTENTION, ((1,), (6, 9), VARYING, (32, 64)), (1536, 2048)),
    "large-recurrence": _large(lines.RECURRENCE, ((128, 256), (24, 32), (256,))),
    "large-loss": _large(lines.CHUNKS, ((2048, 3072), (64,))),
}


def theme_of(seed: int) -> str:
    shares = [theme.share for theme in THEMES.values()]
    return random.Random(f"theme {seed}").choices(list(THEMES), shares)[0]

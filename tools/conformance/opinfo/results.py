"""The results of a run: one line of JSON for each OpInfo and mode, and their summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import Enum, IntEnum
from pathlib import Path
from typing import Any

DTYPES = ["float32", "int64", "bool", "bfloat16"]
MODES = [*DTYPES, "gradient", "dynamic", "dynamic_gradient", "errors"]


class Status(IntEnum):
    """From best to worst."""

    NATIVE = 0  # Right, with every op in frit's kernels.
    SPECIALIZED = 1  # The same, but other values of some symbolic size would compile again.
    FALLBACK = 2  # Right, with some op in PyTorch's kernels.
    UNTRACED = 3  # PyTorch has no graph to give, or fails in the same way without frit.
    WRONG = 4
    ERROR = 5
    CRASH = 6


class Comparison(str, Enum):
    """How a sample was found right."""

    EAGER = "eager"  # It has eager's values.
    FLOAT64 = "float64"  # It does not, but is as near as eager to the values in float64.
    TIES = "ties"  # It has eager's values, and the indices of other elements that equal them.
    SHAPES = "shapes"  # Its values are random or unspecified. It has eager's shapes and dtypes.
    RAISES = "raises"  # Eager raises, tracing does not, and frit does.
    NONE = "none"


@dataclass
class Timing:
    """The seconds of one call."""

    arguments: str
    eager: float
    frit: float
    is_free: bool  # It is a view, or eager touches no element.
    #: The part of frit's time that lies within its graphs. Measured only if frit is the slower.
    within: float = 0

    @property
    def speed(self) -> float:
        return self.eager / self.frit

    @property
    def speed_within(self) -> float:
        """Leaves out PyTorch's wrappers, which a graph pays for once, however many ops it has.

        After an op has emptied the caches, they can take a quarter as long as a copy does.
        """
        return self.eager / (self.within or self.frit)


@dataclass
class Result:
    op: str
    mode: str
    status: Status
    detail: str = ""
    samples: list[Comparison] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.status >= Status.WRONG

    def about(self, sample: Any) -> "Result":
        """A failure names its sample."""
        return replace(self, detail=f"{self.detail} {sample.summary()}") if self.failed else self

    def __str__(self) -> str:
        return f"{self.status.name} {self.op} ({self.mode}) {self.detail}".strip()


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def merged(parts: Sequence[Result]) -> Result:
    """The worst, with the samples of all, and what is wrong with each that failed."""
    worst = max(parts, key=lambda part: part.status)
    detail = "\n  ".join(part.detail for part in parts if part.failed) or worst.detail
    samples = [each for part in parts for each in part.samples]
    timings = [each for part in parts for each in part.timings]
    return replace(worst, detail=detail, samples=samples, timings=timings)


def append(path: Path, result: Result) -> None:
    with path.open("a") as file:
        file.write(json.dumps(asdict(result) | {"status": result.status.name}) + "\n")


def parse(line: str) -> Result:
    row = json.loads(line)
    samples = list(map(Comparison, row["samples"]))
    timings = [Timing(**each) for each in row.get("timings", [])]
    return Result(row["op"], row["mode"], Status[row["status"]], row["detail"], samples, timings)


def latest(path: Path) -> Result:
    return parse(path.read_text().splitlines()[-1])


def load(path: Path) -> dict[tuple[str, str], Result]:
    """The last result of each OpInfo and mode."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {(result.op, result.mode): result for result in map(parse, lines)}


def markdown(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def table(heading: str, kinds: type[Enum], counts: dict[str, Counter[Any]]) -> str:
    header = ["Mode", heading, *(kind.name.title() for kind in kinds)]
    rows = [[mode, row.total(), *(row[kind] for kind in kinds)] for mode, row in counts.items()]
    return markdown(header, rows)


def summary(results: list[Result]) -> str:
    """Two Markdown tables, with a row for each mode."""
    statuses: dict[str, Counter[Status]] = defaultdict(Counter)
    comparisons: dict[str, Counter[Comparison]] = defaultdict(Counter)
    for result in sorted(results, key=lambda result: MODES.index(result.mode)):
        statuses[result.mode][result.status] += 1
        comparisons[result.mode].update(result.samples)
    return f"{table('OpInfos', Status, statuses)}\n\n{table('Samples', Comparison, comparisons)}"

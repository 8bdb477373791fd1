"""The results of a run: one line of JSON for each OpInfo and mode, and their summary."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path

GRADIENT = "gradient"
MODES = ["float32", "int64", "bool", "bfloat16", GRADIENT]


class Status(IntEnum):
    """From best to worst."""

    NATIVE = 0  # Right, with every op in frit's kernels.
    FALLBACK = 1  # Right, with some op in PyTorch's.
    UNTRACED = 2  # PyTorch has no graph to give, or fails in the same way without frit.
    WRONG = 3
    ERROR = 4
    CRASH = 5


@dataclass
class Result:
    op: str
    mode: str
    status: Status
    detail: str = ""
    samples: int = 0
    settled: int = 0  # Samples that differ from eager's, but are as near to float64's.

    @property
    def failed(self) -> bool:
        return self.status >= Status.WRONG

    def __str__(self) -> str:
        return f"{self.status.name} {self.op} ({self.mode}) {self.detail}".strip()


def append(path: Path, result: Result) -> None:
    with path.open("a") as file:
        file.write(json.dumps(asdict(result) | {"status": result.status.name}) + "\n")


def parse(line: str) -> Result:
    row = json.loads(line)
    return Result(**row | {"status": Status[row["status"]]})


def latest(path: Path) -> Result:
    return parse(path.read_text().splitlines()[-1])


def load(path: Path) -> dict[tuple[str, str], Result]:
    """The last result of each OpInfo and mode."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {(result.op, result.mode): result for result in map(parse, lines)}


def summary(results: list[Result]) -> str:
    """A Markdown table with a row for each mode."""
    header = ["Mode", "OpInfos", *(status.name.title() for status in Status), "Samples", "Settled"]
    rows: list[list[object]] = [[*header], ["---"] * len(header)]
    for mode in MODES:
        if chosen := [result for result in results if result.mode == mode]:
            counts = Counter(result.status for result in chosen)
            samples, settled = sum(r.samples for r in chosen), sum(r.settled for r in chosen)
            rows.append([mode, len(chosen), *(counts[s] for s in Status), samples, settled])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)

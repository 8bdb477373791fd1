"""What a run of the bundle has found so far."""

import dataclasses
import enum
import json
from dataclasses import dataclass, field
from pathlib import Path

FRIT, EAGER, INDUCTOR, TUNED, COPY = "frit", "eager", "inductor", "tuned inductor", "copy"

#: A worker prints this line once it is ready to be timed.
READY = "ready to be timed"


class Status(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str = ""


@dataclass
class Measurement:
    """One workload in one dtype. The dictionaries are by entry."""

    workload: str
    dtype: str
    shape: list[int] = field(default_factory=list)
    least_bytes: int = 0
    #: Bytes read and written in a second, by a copy that was timed in turn with the entries.
    copy_rate: float = 0
    seconds: dict[str, float] = field(default_factory=dict)
    #: The range of the rounds, over their median.
    spread: dict[str, float] = field(default_factory=dict)
    first_call: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        replace_file(self._path(folder), json.dumps(dataclasses.asdict(self)))

    def reloaded(self, folder: Path) -> "Measurement":
        path = self._path(folder)
        return Measurement(**json.loads(path.read_text())) if path.exists() else self

    def best_inductor(self) -> float | None:
        return min((self.seconds[n] for n in (INDUCTOR, TUNED) if n in self.seconds), default=None)

    def _path(self, folder: Path) -> Path:
        return folder / f"{self.workload}.{self.dtype}.json"


@dataclass
class Results:
    rehearsal: bool
    machine: dict[str, str] = field(default_factory=dict)
    #: By suite, and then by test.
    tests: dict[str, dict[str, Verdict]] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    #: Steps that did not end well, and why.
    problems: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    is_finished: bool = False

    def passed(self) -> bool:
        """Everything ran and was right. Speed plays no part, nor does a failure of a peer."""
        verdicts = [verdict.status for suite in self.tests.values() for verdict in suite.values()]
        return (
            self.is_finished
            and not self.problems
            and not {Status.FAILED, Status.NOT_RUN} & set(verdicts)
            and (Status.PASSED in verdicts or bool(self.measurements))
            and all(FRIT in each.seconds for each in self.measurements)
        )


def replace_file(path: Path, text: str) -> None:
    """A reader sees the old text or the new, even if this process is killed."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)

"""run.py's end of a worker: see worker.py for the other."""

import sys
import time
from collections.abc import Sequence

from gpu.cases import Case
from gpu.process import OUT_OF_TIME, Process
from gpu.progress import Progress
from gpu.results import READY, Measurement

#: Inductor's tuned modes are not begun with less time than this left.
SECONDS_TO_TUNE = 80
#: Timing on a GPU takes a few seconds, unless a kernel hangs. A CPU's bfloat16 can take more.
MOST_SECONDS_TO_TIME = 40


class Benchmark:
    def __init__(self, progress: Progress, case: Case, dtypes: Sequence[str]) -> None:
        self.case = case
        self._progress = progress
        self._dtypes = dtypes
        self._name = f"{case.name} in {' and '.join(dtypes)}"
        self._folder = progress.root / "measurements"
        self._folder.mkdir(exist_ok=True)
        self._ready: Process | None = None
        rows = progress.results.measurements
        self._rows = range(len(rows), len(rows) + len(dtypes))
        rows.extend(Measurement(case.name, dtype) for dtype in dtypes)

    def prepare(self, compile_threads: int) -> None:
        progress, step = self._progress, f"checking {self._name}"
        if progress.is_late():
            progress.announce(step, OUT_OF_TIME)
            return
        command = [sys.executable, "-m", "gpu.worker", self.case.name, *self._dtypes]
        command += [
            f"--folder={self._folder}",
            f"--tune-before={progress.deadline - SECONDS_TO_TUNE}",
        ]
        command += ["--rehearse"] if progress.results.rehearsal else []
        process = progress.start(command, {"TORCHINDUCTOR_COMPILE_THREADS": str(compile_threads)})
        if READY in process.lines(progress.deadline):
            self._ready = process
        self._record(step, process, "" if self._ready else process.failure() or "it ended early")

    def time(self) -> None:
        """Nothing else may be running."""
        if process := self._ready:
            process.proceed()
            deadline = self._progress.deadline
            if not self._progress.results.rehearsal:
                deadline = min(deadline, time.time() + MOST_SECONDS_TO_TIME)
            self._record(f"timing {self._name}", process, process.finish(deadline))

    def _record(self, step: str, process: Process, problem: str) -> None:
        rows = self._progress.results.measurements
        for index in self._rows:
            rows[index] = rows[index].reloaded(self._folder)
        self._progress.record(step, process, problem)

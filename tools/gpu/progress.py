"""What the steps of one run share: the clock, the processes, the results and their files."""

import os
import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpu import report
from gpu.process import Process
from gpu.results import Results, replace_file


class Progress:
    def __init__(self, root: Path, output: Path, started: float, results: Results) -> None:
        self.root = root
        self.results = results
        #: When the current phase must end.
        self.deadline = started
        #: Held to add keys to the results, since another thread may be writing the report.
        self.lock = threading.RLock()
        self._started = started
        self._output = output
        self._processes: list[Process] = []
        output.mkdir(parents=True, exist_ok=True)
        (output / "log.txt").write_text("")
        self.publish()

    def is_late(self) -> bool:
        return time.time() >= self.deadline

    def start(self, command: Sequence[str | Path], variables: Mapping[str, str] = {}) -> Process:
        environment = {**os.environ, "PYTHONUNBUFFERED": "1", **variables}
        paths = {
            "PYTHONPATH": f"{self.root}/python:{self.root}/tools",
            "LD_LIBRARY_PATH": f"{self.root}/lib",
        }
        for name, path in paths.items():
            environment[name] = ":".join(filter(None, [path, environment.get(name)]))
        with self.lock:
            self._processes.append(Process(command, self.root, environment))
            return self._processes[-1]

    def run(
        self, step: str, command: Sequence[str | Path], variables: Mapping[str, str] = {}
    ) -> list[str] | None:
        """The output of a command, or None if it fails."""
        process = self.start(command, variables)
        failure = process.finish(self.deadline)
        self.record(step, process, failure)
        return None if failure else process.output

    def record(self, step: str, process: Process, problem: str = "") -> None:
        """Logs what a process has printed since it was last recorded."""
        text = "\n".join(process.unlogged())
        with self.lock:
            with (self._output / "log.txt").open("a") as log:
                log.write(f"==== {step} ====\n$ {shlex.join(process.command)[:1000]}\n{text}\n\n")
            last_words = next((line for line in reversed(process.output) if line.strip()), "")
            self.announce(step, problem and f"{problem}. Its last line: {last_words}")

    def announce(self, step: str, problem: str = "") -> None:
        with self.lock:
            if problem:
                self.results.problems[step] = problem
            self.publish()
            print(f"{self.results.seconds:4.0f} s  {step}{problem and ': '}{problem}", flush=True)

    def publish(self) -> str:
        with self.lock:
            self.results.seconds = time.time() - self._started
            text = report.render(self.results)
            replace_file(self._output / "report.md", text)
            return text

    def stop(self) -> None:
        with self.lock:
            self.deadline = 0
            for process in self._processes:
                process.kill()

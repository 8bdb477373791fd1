"""Runs GoogleTest and pytest suites so that each test gets a verdict of its own.

A fault on a GPU spoils every later CUDA call of its process. So a process stops at its first
failure, crash or hang, and a new one takes the tests that are left.
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gpu.process import OUT_OF_TIME, Process
from gpu.progress import Progress
from gpu.results import Status, Verdict

#: How long a test may be silent before it counts as hung.
PATIENCE_SECONDS = 180


class Suite(Protocol):
    name: str
    variables: dict[str, str]

    def listing_command(self) -> list[str]: ...

    def tests_in(self, listing: list[str]) -> list[str]: ...

    def command(self, tests: Sequence[str]) -> list[str]: ...

    def verdicts(self, output: list[str]) -> dict[str, Verdict | None]:
        """None for a test that began and did not end."""


@dataclass
class GoogleTest:
    name: str
    program: str
    filter: str = "*"
    variables: dict[str, str] = field(default_factory=dict)

    def listing_command(self) -> list[str]:
        return [self.program, "--gtest_list_tests", f"--gtest_filter={self.filter}"]

    def tests_in(self, listing: list[str]) -> list[str]:
        tests, group = [], ""
        for line in listing:
            if match := re.match(r"(\S+\.)(  #|$)", line):
                group = match[1]
            elif match := re.match(r"  (\S+)", line):
                tests.append(group + match[1])
        return tests

    def command(self, tests: Sequence[str]) -> list[str]:
        chosen = f"--gtest_filter={':'.join(tests)}"
        return [self.program, "--gtest_fail_fast", "--gtest_color=no", chosen]

    def verdicts(self, output: list[str]) -> dict[str, Verdict | None]:
        statuses = {"OK": Status.PASSED, "FAILED": Status.FAILED, "SKIPPED": Status.SKIPPED}
        found: dict[str, Verdict | None] = {}
        test = ""
        said: list[str] = []
        for line in output:
            if match := re.search(r"\[ RUN      \] (\S+)", line):
                test, said = match[1], []
                found[test] = None
            elif test and (match := re.search(r"\[ +(OK|FAILED|SKIPPED) +\] ", line)):
                found[test] = Verdict(
                    statuses[match[1]], "" if match[1] == "OK" else " ".join(said)
                )
                test = ""
                # It goes on to list the tests after a failure as skipped.
                if match[1] == "FAILED":
                    break
            elif not line.endswith(": Skipped"):
                said.append(line)
        return found


@dataclass
class Pytest:
    name: str
    #: Files, and the options that must go with their tests.
    selection: list[str]
    options: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def listing_command(self) -> list[str]:
        return [*self._pytest(), "--collect-only", "-q", *self.selection]

    def tests_in(self, listing: list[str]) -> list[str]:
        return [line for line in listing if re.match(r"\S+\.py::", line)]

    def command(self, tests: Sequence[str]) -> list[str]:
        return [
            *self._pytest(),
            "-x",
            "-vv",
            "--tb=short",
            "-o",
            "console_output_style=classic",
            *tests,
        ]

    def verdicts(self, output: list[str]) -> dict[str, Verdict | None]:
        statuses = {"PASSED": Status.PASSED, "XPASS": Status.PASSED}
        statuses |= {"SKIPPED": Status.SKIPPED, "XFAIL": Status.SKIPPED}
        statuses |= {"FAILED": Status.FAILED, "ERROR": Status.FAILED}
        pattern = rf"(\S+\.py::[\w:]+(?:\[.*?\])?) (?:({'|'.join(statuses)})(?: \((.*)\))?)?"
        error = " ".join(line[1:] for line in output if line.startswith("E  "))
        found: dict[str, Verdict | None] = {}
        for match in filter(None, (re.match(pattern, line) for line in output)):
            status = statuses.get(match[2])
            detail = error if status == Status.FAILED else match[3] or ""
            found[match[1]] = status and Verdict(status, detail)
        return found

    def _pytest(self) -> list[str]:
        return [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "--color=no",
            *self.options,
        ]


def list_tests(progress: Progress, suite: Suite, only: re.Pattern[str]) -> list[str]:
    step = f"listing {suite.name}"
    listing = progress.run(step, suite.listing_command(), suite.variables)
    tests = suite.tests_in(listing or [])
    if listing is not None and not tests:
        progress.announce(step, "it has no tests")
    tests = [test for test in tests if only.search(f"{suite.name} {test}")]
    with progress.lock:
        progress.results.tests[suite.name] = dict.fromkeys(
            tests, Verdict(Status.NOT_RUN, OUT_OF_TIME)
        )
    return tests


def run_tests(progress: Progress, suite: Suite, tests: Sequence[str]) -> None:
    verdicts = progress.results.tests[suite.name]
    while tests and not progress.is_late():
        process = progress.start(suite.command(tests), suite.variables)
        for _ in process.lines(progress.deadline, PATIENCE_SECONDS):
            pass
        found = {
            test: verdict or _interrupted(process)
            for test, verdict in suite.verdicts(process.output).items()
            if test in tests
        }
        verdicts.update(found)
        is_explained = any(v.status in (Status.FAILED, Status.NOT_RUN) for v in found.values())
        problem = "" if is_explained else process.failure()
        progress.record(f"{suite.name}, {len(found)} tests from {tests[0]}", process, problem)
        tests = [test for test in tests if test not in found]
        if not found:
            verdicts.update(
                dict.fromkeys(tests, Verdict(Status.NOT_RUN, problem or "no test began"))
            )
            return


def _interrupted(process: Process) -> Verdict:
    if process.stopped_because == OUT_OF_TIME:
        return Verdict(Status.NOT_RUN, OUT_OF_TIME)
    return Verdict(Status.FAILED, process.failure() or "its process ended in the middle of it")

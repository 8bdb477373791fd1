"""Runs frit's CUDA tests and benchmarks, and writes report.md and log.txt as results come.

First the tests run, and the benchmarks compile and are checked, on all cores. Then the benchmarks
are timed one by one. The exit code is 0 if everything ran and was right, however slow it was.
"""

import argparse
import json
import os
import re
import signal
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gpu import libraries, native
from gpu.benchmark import Benchmark
from gpu.cases import CASES, DTYPES
from gpu.ctest import SIMULATOR
from gpu.progress import Progress
from gpu.results import Results
from gpu.suites import GoogleTest, Pytest, Suite, list_tests, run_tests

ROOT = Path(__file__).resolve().parents[2]
#: Seconds on a GPU's host of 16 cores, and for a rehearsal, which may have only two.
BUDGET, REHEARSAL_BUDGET = 460, 3600
#: The part of the budget that is kept for timing.
TIMING_SHARE = 0.25
#: A process costs seconds to start, and tests that run together share their kernels.
TESTS_PER_SHARD = 8


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 frit-gpu.pyz", description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path("frit-gpu-report"), help="default: %(default)s")
    add(
        "--budget", type=float, help=f"the most seconds (default: {BUDGET}, or an hour to rehearse)"
    )
    add("--jobs", type=int, default=min(16, len(os.sched_getaffinity(0))), help="processes at once")
    add("--only", default="", help="a regex that picks suites, tests, workloads or `benchmark`")
    add("--rehearse", action="store_true", help="use the simulator and the CPU, and no GPU")
    add("--started", type=float, default=time.time(), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.budget is None:
        options.budget = REHEARSAL_BUDGET if options.rehearse else BUDGET
    if options.jobs < 1 or options.budget <= 0:
        parser.error("--jobs and --budget must be positive")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    return options


def cpp_suites(manifest: dict[str, Any], rehearsal: bool) -> list[Suite]:
    driver = {SIMULATOR: str(ROOT / "simulator")} if rehearsal else libraries.search_path()
    return [
        GoogleTest(each["name"], each["program"], each["filter"], each["variables"] | driver)
        for each in manifest["suites"]
    ]


def python_suites(rehearsal: bool) -> list[Suite]:
    cuda = Pytest("python.cuda", ["tests/python/test_cuda.py"])
    if rehearsal:
        return [cuda, Pytest("python.on_the_cpu", ["tests/python/test_fallback.py"])]
    rest = ["tests/python", "--ignore=tests/python/test_cuda.py"]
    return [cuda, Pytest("python.on_the_gpu", rest, ["--device=cuda"])]


def benchmarks_of(progress: Progress, only: re.Pattern[str]) -> list[Benchmark]:
    """A model takes so long to compile that each of its dtypes has a process."""
    return [
        Benchmark(progress, case, dtypes)
        for case in CASES.values()
        if only.search(f"benchmark {case.name}")
        for dtypes in ([[dtype] for dtype in DTYPES] if case.is_model else [list(DTYPES)])
    ]


class Preparation:
    """All that need not have the machine to itself."""

    def __init__(self, progress: Progress, options: argparse.Namespace) -> None:
        self._progress = progress
        self._options = options
        self._pool = ThreadPoolExecutor(options.jobs)
        self._tasks: list[Future[None]] = []

    def run(self, cpp: list[Suite], benchmarks: list[Benchmark]) -> None:
        """The queue is in order of length, so that the cores finish together."""
        progress = self._progress
        compiles, link = native.commands(ROOT)
        objects = [self._pool.submit(progress.run, f"building {c[-3]}", c) for c in compiles]
        self._add_suites(cpp)
        if None not in [each.result() for each in objects]:
            progress.run("linking the Python module", link)
            self._add_benchmarks([each for each in benchmarks if each.case.is_model])
            self._add_suites(python_suites(self._options.rehearse))
            self._add_benchmarks([each for each in reversed(benchmarks) if not each.case.is_model])
        for task in self._tasks:
            task.result()

    def _add_suites(self, suites: list[Suite]) -> None:
        for suite in suites:
            tests = list_tests(self._progress, suite, self._options.only)
            size = max(TESTS_PER_SHARD, -(-len(tests) // self._options.jobs))
            count = -(-len(tests) // size)
            for shard in (tests[first::count] for first in range(count)):
                self._tasks.append(self._pool.submit(run_tests, self._progress, suite, shard))

    def _add_benchmarks(self, benchmarks: list[Benchmark]) -> None:
        threads = max(1, self._options.jobs // 4)
        self._tasks += [self._pool.submit(each.prepare, threads) for each in benchmarks]


def has_what_it_needs(progress: Progress) -> bool:
    step = "describing the machine"
    if (output := progress.run(step, [sys.executable, "-m", "gpu.machine"])) is None:
        return False
    facts = json.loads(next(line for line in output if line.startswith("{")))
    progress.results.machine.update(facts)
    if "GPU" not in facts and not progress.results.rehearsal:
        progress.announce(step, "PyTorch finds no GPU. Try the bundle without one with --rehearse")
        return False
    return True


def run(progress: Progress, options: argparse.Namespace) -> None:
    manifest = json.loads((ROOT / "manifest.json").read_text())
    progress.results.machine["frit"] = manifest["version"]
    if options.only.pattern:
        progress.results.machine["Only what matches this ran"] = f"`{options.only.pattern}`"
    progress.deadline = options.started + options.budget * (1 - TIMING_SHARE)
    if not has_what_it_needs(progress):
        return
    benchmarks = benchmarks_of(progress, options.only)
    Preparation(progress, options).run(cpp_suites(manifest, options.rehearse), benchmarks)
    progress.deadline = options.started + options.budget
    for benchmark in benchmarks:
        benchmark.time()


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results = Results(options.rehearse)
    progress = Progress(ROOT, options.output.resolve(), options.started, results)
    try:
        run(progress, options)
        results.is_finished = True
    finally:
        progress.stop()
        print(f"\n{progress.publish()}\nThe report and the log are in {options.output}")
    return 0 if results.passed() else 1


if __name__ == "__main__":
    sys.exit(main())

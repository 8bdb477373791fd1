"""Times the frit backend against eager PyTorch on every OpInfo that it compiles, on one thread.

Run it as `PYTHONPATH=tools python -m conformance.opinfo.timing`. Each op gets inputs of a realistic
size, and its results are checked. A gradient mode times the forward and the backward pass together.
Results are appended to a file as they come, and a later run skips what the file already holds.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import frit
from bench.compare import keep_freed_memory
from conformance.opinfo import results, runner
from conformance.opinfo.cases import cases_of
from conformance.opinfo.check import raises_without_frit
from conformance.opinfo.compare import MismatchError, compare, difference
from conformance.opinfo.growth import grown_samples
from conformance.opinfo.jobs import (
    SEED,
    Caller,
    Job,
    arguments_of,
    caller,
    chosen_jobs,
    observe,
    tensors_in,
    without_inner_seeds,
)
from conformance.opinfo.results import Result, Status, Timing, describe, merged
from frit import fallback
from frit.torch.backend import backend
from frit.torch.runtime.call import CompiledGraph

MODES = ["float32", "gradient", "bfloat16", "bfloat16_gradient"]

#: The two take turns for about this long, and then for longer if frit seems to be the slower.
FIRST_SECONDS, FURTHER_SECONDS = 0.015, 0.06
#: No pass over a realistic tensor is this fast. By whether there is a backward pass.
FREE_SECONDS = {False: 2e-5, True: 6e-5}

UNSIZED = "no realistic input"


def summarize(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        kind = "" if value.is_floating_point() else str(value.dtype).removeprefix("torch.")
        return f"{kind}{list(value.shape)}"
    if isinstance(value, (list, tuple)):
        return f"({', '.join(map(summarize, value))})"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def arguments_in_words(sample: Any) -> str:
    named = [f"{name}={summarize(value)}" for name, value in sample.kwargs.items()]
    return ", ".join([*map(summarize, (sample.input, *sample.args)), *named])


def step_of(job: Job, calls: list[Any], run: Caller) -> Callable[[], object]:
    if not job.has_gradients:
        return lambda: run(calls)

    def outputs() -> list[torch.Tensor]:
        return [x for x in tensors_in(run(calls)) if x.requires_grad]

    leaves = [x for x in tensors_in(calls) if x.requires_grad]
    weights = [torch.full_like(x, 0.75) for x in outputs()]
    if not weights:
        return outputs
    return lambda: torch.autograd.grad(outputs(), leaves, weights, allow_unused=True)


def least_seconds(steps: Sequence[Callable[[], object]], budget: float) -> list[float]:
    """Of each step's CPU time. Each runs twice in its turn, the second time with warm caches."""
    times: list[list[float]] = [[] for _ in steps]
    end = time.process_time() + budget
    while not times[0] or time.process_time() < end:
        for step, seconds in zip(steps, times, strict=True):
            for _ in range(2):
                start = time.process_time()
                step()
                seconds.append(time.process_time() - start)
    return list(map(min, times))


def seconds_within(steps: Sequence[Callable[[], object]]) -> tuple[list[float], float]:
    """More turns, and the least time that the last step spends within frit's graphs."""
    totals: list[float] = []
    call = CompiledGraph.__call__

    def timed_call(graph: CompiledGraph, arguments: list[Any]) -> Sequence[Any]:
        start = time.process_time()
        outputs = call(graph, arguments)
        totals[-1] += time.process_time() - start
        return outputs

    def last_step() -> object:
        totals.append(0)
        return steps[-1]()

    with mock.patch.object(CompiledGraph, "__call__", timed_call):
        return least_seconds([*steps[:-1], last_step], FURTHER_SECONDS), min(totals)


def measure(job: Job, sample: Any, compiled: Caller, calls_pytorch: bool) -> Timing:
    calls = [arguments_of(sample, job.has_gradients, widen=False)]  # The op may write to them.
    steps = [step_of(job, calls, run) for run in (caller(job), compiled)]
    launched = frit.stats().kernels_launched
    eager, ours = least_seconds(steps, FIRST_SECONDS)
    is_view = not calls_pytorch and frit.stats().kernels_launched == launched
    is_free = is_view or eager < FREE_SECONDS[job.has_gradients]
    within = 0.0
    if ours > eager and not is_free:
        further, within = seconds_within(steps)
        eager, ours = map(min, (eager, ours), further)
    return Timing(arguments_in_words(sample), eager, ours, is_free, within)


def refuse_lacks(record: fallback.Fallback) -> None:
    """An op that frit chooses to leave to PyTorch is timed. One that it lacks is not compiled."""
    if not record.is_chosen:
        raise frit.FallbackError(str(record))


def time_sample(job: Job, sample: Any) -> Result:
    verdict = functools.partial(Result, job.name, job.mode)
    try:
        (want,) = observe(job, [sample])
    except Exception as error:
        return verdict(Status.UNTRACED, f"{UNSIZED}: eager raises {describe(error)}")
    compiled, fallbacks = caller(job, backend), fallback.count()
    try:
        (got,) = observe(job, [sample], compiled)
    except Exception as error:
        if isinstance(getattr(error, "inner_exception", error), frit.FallbackError):
            return verdict(Status.FALLBACK, describe(error))
        is_excused = raises_without_frit(job, [sample], fullgraph=True)
        return verdict(Status.UNTRACED if is_excused else Status.ERROR, describe(error))
    calls_pytorch = fallback.count() > fallbacks
    timings = [measure(job, sample, compiled, calls_pytorch)]
    try:
        comparison = compare(job, sample, got, want, has_long_sums=True)
    except MismatchError as error:
        # Dynamo itself splits some ops into steps, each of which then rounds.
        (traced,) = observe(job, [sample], caller(job, "eager"))
        status = Status.WRONG if difference(got, traced) else Status.UNTRACED
        return verdict(status, f"{describe(error)} ({arguments_in_words(sample)})", [], timings)
    if calls_pytorch:
        return verdict(Status.FALLBACK, "left to PyTorch by choice", [comparison], timings)
    return verdict(Status.NATIVE, "", [comparison], timings)


def time_job(job: Job, count: int) -> Result:
    """Times the op's own cases, or else `count` of its samples, grown."""
    with without_inner_seeds(), mock.patch.object(fallback, "check_allowed", refuse_lacks):
        torch.default_generator.manual_seed(SEED)
        samples = cases_of(job) or grown_samples(job, count)
        if not samples:
            return Result(job.name, job.mode, Status.UNTRACED, UNSIZED)
        return merged([time_sample(job, sample) for sample in samples])


def timed_calls(result: Result) -> list[Timing]:
    return [each for each in result.timings if not each.is_free]


def is_under(result: Result, limit: float, within: bool = False) -> bool:
    return any((t.speed_within if within else t.speed) < limit for t in timed_calls(result))


def slow_calls(outcomes: list[Result], limit: float) -> str:
    calls = [(each, result) for result in outcomes for each in timed_calls(result)]
    rows = []
    for timing, result in sorted(calls, key=lambda call: call[0].speed):
        if timing.speed < limit:
            seconds = timing.eager, timing.frit, timing.within
            times = [f"{each * 1e3:.3f}" if each else "" for each in seconds]
            rows.append([f"{timing.speed:.2f}", result.op, result.mode, *times, timing.arguments])
    header = ["Speed", "OpInfo", "Mode", "Eager, ms", "Compiled, ms", "Within frit, ms", "Call"]
    return results.markdown(header, rows)


def figures(outcomes: list[Result]) -> dict[str, object]:
    """An op counts with its slowest call."""
    timed = [result for result in outcomes if timed_calls(result)]
    speeds = [min(each.speed for each in timed_calls(result)) for result in timed]
    untimed = [result for result in outcomes if not result.timings]
    unsized = sum(result.detail.startswith(UNSIZED) for result in untimed)
    return {
        "Mode": outcomes[0].mode,
        "Not native": len(untimed) - unsized,
        "Not sized": unsized,
        "Touch no element": len(outcomes) - len(untimed) - len(timed),
        "Timed": len(timed),
        "Geometric mean": f"{statistics.geometric_mean(speeds):.2f}" if speeds else "",
        "Under 1.0": sum(speed < 1 for speed in speeds),
        "Under 0.8": sum(speed < 0.8 for speed in speeds),
        "Under 0.8 within frit": sum(is_under(result, 0.8, within=True) for result in timed),
    }


def summary(outcomes: list[Result]) -> str:
    groups = ([result for result in outcomes if result.mode == mode] for mode in MODES)
    rows = [figures(group) for group in groups if group]
    return results.markdown(list(rows[0]), [list(row.values()) for row in rows])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="opinfo.timing", description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="names of OpInfos, or glob patterns")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--samples", type=int, default=1, help="how many to grow for each op")
    parser.add_argument("--results", type=Path, default=Path("build/opinfo_timing.jsonl"))
    parser.add_argument("--rerun", type=float, default=0, help="repeat the ops under this speed")
    parser.add_argument("--list", type=float, default=1, help="print the calls under this speed")
    parser.add_argument("--worst", type=float, default=0, help="fail if an op is under this speed")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for one op and mode")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    chosen = chosen_jobs(options.modes, options.ops)
    runner.prepare_process()
    keep_freed_memory()
    slow = {
        key for key, old in results.load(options.results).items() if is_under(old, options.rerun)
    }
    pending = runner.unfinished(chosen, options.results, again=[])
    pending += [job for job in chosen if (job.name, job.mode) in slow]
    time_one = functools.partial(time_job, count=options.samples)
    runner.run(pending, time_one, options.results, options.timeout)

    recorded = results.load(options.results)
    outcomes = [recorded[job.name, job.mode] for job in chosen]
    unsized = sorted({result.op for result in outcomes if result.detail.startswith(UNSIZED)})
    print(slow_calls(outcomes, options.list), end="\n\n")
    for result in outcomes:
        if result.failed or (result.timings and result.detail):
            print(result, end="\n\n")
    print(f"Not sized: {', '.join(unsized) or 'none'}\n\n{summary(outcomes)}")
    return int(any(result.failed or is_under(result, options.worst) for result in outcomes))


if __name__ == "__main__":
    sys.exit(main())

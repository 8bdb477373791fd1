"""Runs the samples of one OpInfo through the backend, and gives the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

from torch.testing._internal import common_methods_invocations

from frit import fallback, specialize
from frit.backend import backend as frit_backend
from opinfo.compare import MismatchError, compare
from opinfo.jobs import Job, Observation, observe
from opinfo.results import Comparison, Result, Status


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def compare_compiled(
    job: Job, samples: Sequence[Any], backend: Any, want: list[Observation]
) -> list[Comparison]:
    got = observe(job, samples, backend)
    return [compare(job, *each) for each in zip(samples, got, want, strict=True)]


def fails_without_frit(job: Job, samples: Sequence[Any], want: list[Observation]) -> bool:
    """Whether tracing alone, with PyTorch's kernels and no decompositions, goes wrong too."""
    try:
        compare_compiled(job, samples, "aot_eager", want)
    except Exception:
        return True
    return False


def check_together(job: Job, samples: Sequence[Any]) -> Result:
    def uncompared(status: Status, detail: str) -> Result:
        return Result(job.name, job.mode, status, detail, [Comparison.NONE] * len(samples))

    try:
        want = observe(job, samples)
    except Exception as error:
        return uncompared(Status.UNTRACED, f"eager raises {describe(error)}")
    backend = mock.Mock(wraps=frit_backend)
    try:
        with (
            mock.patch.object(fallback, "record") as record,
            mock.patch.object(specialize.logger, "info") as log,
        ):
            comparisons = compare_compiled(job, samples, lambda *graph: backend(*graph), want)
    except Exception as error:
        if not backend.called or fails_without_frit(job, samples, want):
            return uncompared(Status.UNTRACED, describe(error))
        status = Status.WRONG if isinstance(error, MismatchError) else Status.ERROR
        return uncompared(status, describe(error))
    if not backend.called:
        return uncompared(Status.UNTRACED, "Dynamo captured no graph")
    left = " ".join(sorted({each.op for call in record.call_args_list for each in call.args[0]}))
    if left:
        return Result(job.name, job.mode, Status.FALLBACK, left, comparisons)
    reasons = "; ".join(call.args[0] % call.args[1:] for call in log.call_args_list)
    status = Status.SPECIALIZED if reasons else Status.NATIVE
    return Result(job.name, job.mode, status, reasons, comparisons)


def check(job: Job, count: int, first: bool = False) -> Result:
    """The worst that happens to any of `count` samples."""
    # Random OpInfos set a seed inside the op, which Dynamo cannot trace. `observe` sets it instead.
    with mock.patch.object(
        common_methods_invocations, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k)
    ):
        samples = job.samples(count, first)
        result = check_together(job, samples)
        if result.status != Status.UNTRACED or len(samples) < 2:
            return result
        # A sample that cannot be traced must not excuse the others.
        singles = [check_together(job, [sample]) for sample in samples]
    worst = max(singles, key=lambda single: single.status)
    return replace(worst, samples=[single.samples[0] for single in singles])

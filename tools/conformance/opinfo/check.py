"""Runs the samples of one OpInfo through the backend, and gives the verdict."""

from collections.abc import Sequence
from typing import Any
from unittest import mock

from conformance.opinfo.compare import MismatchError, compare
from conformance.opinfo.errors import check_refusal
from conformance.opinfo.jobs import Job, Observation, caller, observe, without_inner_seeds
from conformance.opinfo.results import Comparison, Result, Status, describe, merged
from frit import fallback
from frit.torch.backend import backend as frit_backend
from frit.torch.shapes import specialize

#: More would share the fixed cost of a compile no better.
SAMPLES_PER_GRAPH = 16


def compare_compiled(
    job: Job, samples: Sequence[Any], backend: Any, want: list[Observation], fullgraph: bool
) -> list[Comparison]:
    got = observe(job, samples, caller(job, backend, fullgraph))
    return [compare(job, *each) for each in zip(samples, got, want, strict=True)]


def raises_without_frit(job: Job, samples: Sequence[Any], fullgraph: bool) -> bool:
    """Whether tracing alone, with PyTorch's kernels and no decompositions, raises too."""
    try:
        observe(job, samples, caller(job, "aot_eager", fullgraph))
    except Exception:
        return True
    return False


def check_together(job: Job, samples: Sequence[Any], fullgraph: bool = True) -> Result:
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
            comparisons = compare_compiled(
                job, samples, lambda *graph: backend(*graph), want, fullgraph
            )
    except Exception as error:
        is_wrong = isinstance(error, MismatchError)
        if not backend.called or (not is_wrong and raises_without_frit(job, samples, fullgraph)):
            return uncompared(Status.UNTRACED, describe(error))
        return uncompared(Status.WRONG if is_wrong else Status.ERROR, describe(error))
    if not backend.called or not fullgraph:
        return Result(job.name, job.mode, Status.UNTRACED, "no whole graph", comparisons)
    left = " ".join(sorted({each.op for call in record.call_args_list for each in call.args[0]}))
    if left:
        return Result(job.name, job.mode, Status.FALLBACK, left, comparisons)
    reasons = "; ".join(call.args[0] % call.args[1:] for call in log.call_args_list)
    status = Status.SPECIALIZED if reasons else Status.NATIVE
    return Result(job.name, job.mode, status, reasons, comparisons)


def check_alone(job: Job, sample: Any) -> Result:
    """With graph breaks, if Dynamo needs them."""
    result = check_together(job, [sample])
    if result.status == Status.UNTRACED:
        result = check_together(job, [sample], fullgraph=False)
    return result.about(sample)


def check_batch(job: Job, samples: Sequence[Any]) -> Result:
    together = check_together(job, samples)
    if together.status < Status.UNTRACED:
        return together
    # A sample that cannot be traced must not excuse the others, and a wrong one should be named.
    alone = merged([check_alone(job, sample) for sample in samples])
    return together if together.failed and not alone.failed else alone


def check(job: Job, count: int | None, first: bool = False) -> Result:
    """The worst that happens to any of `count` samples, or to any at all."""
    with without_inner_seeds():
        samples = job.samples(count, first)
        if not samples:
            return Result(job.name, job.mode, Status.NATIVE)
        if job.mode == "errors":
            return merged([check_refusal(job, sample).about(sample) for sample in samples])
        starts = range(0, len(samples), SAMPLES_PER_GRAPH)
        return merged([check_batch(job, samples[at : at + SAMPLES_PER_GRAPH]) for at in starts])

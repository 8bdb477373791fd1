"""Runs the inputs that PyTorch expects an op to refuse.

Tracing refuses most, by their shapes and dtypes. frit must refuse the rest itself.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

import frit
from conformance.opinfo.compare import difference
from conformance.opinfo.jobs import Job, arguments_of, tensors_in
from conformance.opinfo.results import Comparison, Result, Status, describe
from frit.torch.backend import backend as frit_backend


def attempt(run: Callable[..., Any], sample: Any) -> tuple[Exception | None, list[torch.Tensor]]:
    """What a call raises, and its inputs afterwards."""
    args, kwargs = arguments = arguments_of(sample, gradients=False, widen=False)
    try:
        run(args, kwargs)
    except Exception as error:
        return error, tensors_in(arguments)
    return None, tensors_in(arguments)


def check_refusal(job: Job, sample: Any) -> Result:
    def verdict(status: Status, comparison: Comparison, detail: str = "") -> Result:
        return Result(job.name, job.mode, status, detail, [comparison])

    op = job.op.get_op()

    def call(args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def compiled(backend: Any) -> Callable[..., Any]:
        torch.compiler.reset()
        return torch.compile(call, backend=backend)

    _, before = attempt(lambda *_: None, sample)
    expected, eagers = attempt(call, sample)
    if expected is None:
        return verdict(Status.NATIVE, Comparison.NONE)
    backend = mock.Mock(wraps=frit_backend)
    error, ours = attempt(compiled(lambda *graph: backend(*graph)), sample)
    if not backend.called:
        return verdict(Status.NATIVE, Comparison.NONE)
    if error is None:
        # Tracing drops `out=`, and with it the checks of that tensor's dtype and address.
        is_lost = "out" in sample.kwargs and attempt(compiled("aot_eager"), sample)[0] is None
        status = Status.UNTRACED if is_lost else Status.WRONG
        return verdict(status, Comparison.NONE, f"only eager raises {describe(expected)}")
    if isinstance(getattr(error, "inner_exception", error), frit.InternalError):
        return verdict(Status.ERROR, Comparison.NONE, describe(error))
    for got, *allowed in zip(ours, before, eagers, strict=True):
        if all(difference(got, each) for each in allowed):
            return verdict(Status.WRONG, Comparison.NONE, "it raises, but has changed an input")
    return verdict(Status.NATIVE, Comparison.RAISES)

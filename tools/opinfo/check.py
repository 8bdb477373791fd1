"""Runs the samples of one OpInfo through torch.compile, and compares them with eager PyTorch."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as catalogue
from torch.utils._pytree import tree_leaves, tree_map_only

from frit import fallback
from frit.backend import backend as frit_backend
from opinfo.results import GRADIENT, Comparison, Result, Status

SEED = 0

# Relative and absolute. Other dtypes have those of torch.testing.assert_close: none for integers.
TOLERANCES = {torch.float32: (1e-4, 1e-5), torch.bfloat16: (1.6e-2, 1e-5)}

# These return memory that nothing has written, so only shapes and dtypes can be compared.
UNINITIALIZED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}

# These do not say which of several equal elements they give the index of.
UNSPECIFIED_TIES = {"kthvalue", "topk"}


class MismatchError(Exception):
    """A compiled result is not eager's."""


@dataclass(frozen=True)
class Job:
    op: Any
    mode: str

    @property
    def name(self) -> str:
        return str(self.op.full_name)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, "float32" if self.mode == GRADIENT else self.mode)
        return dtype


def jobs(modes: list[str]) -> Iterator[Job]:
    """Each OpInfo in each of the modes that eager PyTorch supports on the CPU."""
    for op in catalogue.op_db:
        if op.name.startswith("jiterator"):  # These claim CPU dtypes, but run only on CUDA.
            continue
        for job in (Job(op, mode) for mode in modes):
            differentiable = job.dtype in op.supported_backward_dtypes("cpu")
            if op.supports_dtype(job.dtype, "cpu") and (job.mode != GRADIENT or differentiable):
                yield job


def spread(total: int, count: int) -> list[int]:
    """The middles of `count` equal parts of a list, whose first samples are often 0-d or empty."""
    return sorted({(2 * part + 1) * total // (2 * count) for part in range(count)} - {total})


def fresh(arguments: Any, gradients: bool, widen: bool = False) -> Any:
    """A copy for one run, with the same strides, offsets and shared storage unless widened."""
    copies: dict[int, Any] = {}
    detached = []  # deepcopy knows objects by address, so they must outlive it.

    def duplicate(tensor: torch.Tensor) -> torch.Tensor:
        detached.append(tensor.detach())
        twin = copy.deepcopy(detached[-1], copies)
        if widen and twin.is_floating_point():
            twin = twin.double()
        return twin.requires_grad_(gradients and tensor.requires_grad)

    return tree_map_only(torch.Tensor, duplicate, arguments)


def gradients_of(outputs: list[Any], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    outputs = [out for out in outputs if isinstance(out, torch.Tensor) and out.requires_grad]
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    if not outputs or not leaves:
        return []
    generator = torch.Generator().manual_seed(SEED)
    weights = [(torch.rand(out.shape, generator=generator) + 0.5).to(out.dtype) for out in outputs]
    return list(torch.autograd.grad(outputs, leaves, weights, materialize_grads=True))


def observe(
    job: Job, sample: Any, backend: Any = None, widen: bool = False, seed: int = SEED
) -> dict[str, Any]:
    """The outputs of one run, its inputs afterwards, and their gradients."""
    arguments = ((sample.input, *sample.args), sample.kwargs)
    args, kwargs = fresh(arguments, job.mode == GRADIENT, widen)
    op = job.op.get_op()

    def call(*args: Any, **kwargs: Any) -> Any:
        return op(*args, **kwargs)

    run: Callable[..., Any] = call
    if backend is not None:
        torch.compiler.reset()
        run = torch.compile(call, backend=backend, fullgraph=True, dynamic=False)
    torch.default_generator.manual_seed(seed)
    result = run(*args, **kwargs)
    inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    # A sample says which function of its outputs is differentiable, as for the sign-free SVD.
    smooth = sample.output_process_fn_grad(result) if job.mode == GRADIENT else []
    seen = {
        "output": tree_leaves(result),
        "input": inputs,
        "gradient": gradients_of(tree_leaves(smooth), inputs),
    }
    return {f"{kind} {n}": item for kind, items in seen.items() for n, item in enumerate(items)}


def difference(got: Any, want: Any) -> str | None:
    rtol, atol = TOLERANCES.get(getattr(want, "dtype", torch.bool), (None, None))
    if isinstance(want, str):
        return None if got == want else f"{got!r} is not {want!r}"
    try:
        torch.testing.assert_close(got, want, rtol=rtol, atol=atol, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def is_as_accurate(got: Any, want: Any, exact: Any) -> bool:
    """Whether a result is as near to the one in float64 as eager's, within a factor of two."""
    if not all(isinstance(value, torch.Tensor) for value in (got, want, exact)):
        return False
    if not want.is_floating_point() or (got.dtype, got.shape) != (want.dtype, exact.shape):
        return False
    if difference(got, exact.to(want.dtype)) is None:
        return True
    finite = want.isfinite() & exact.isfinite()
    if not finite.any() or difference(got[~finite], want[~finite]) is not None:
        return False
    ours, eagers = ((value.double() - exact)[finite].abs().max() for value in (got, want))
    return bool(ours <= 2 * eagers)


def is_random(job: Job, sample: Any) -> bool:
    """Whether eager's result depends on the seed. frit draws other numbers from the same seed."""
    return difference(observe(job, sample), observe(job, sample, seed=SEED + 1)) is not None


def differ_only_in_ties(sample: Any, got: dict[str, Any], want: dict[str, Any]) -> bool:
    """For an op(x, k, dim), whether its indices are distinct and name elements equal to eager's."""
    x, indices = sample.input, got["output 1"]
    dim = sample.args[1] if len(sample.args) > 1 else sample.kwargs.get("dim", -1)
    indices = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
    distinct = (indices.sort(dim).values.diff(dim=dim) != 0).all()
    return bool(distinct) and x.gather(dim, indices).flatten().equal(want["output 0"].flatten())


def outline(seen: dict[str, Any]) -> dict[str, Any]:
    return tree_map_only(torch.Tensor, torch.zeros_like, seen)


def compare(job: Job, sample: Any, got: dict[str, Any], want: dict[str, Any]) -> Comparison:
    """Raises MismatchError, or says how the two were found to agree."""
    if got.keys() != want.keys():
        raise MismatchError(f"got {list(got)}, expected {list(want)}")
    differences = {label: text for label in want if (text := difference(got[label], want[label]))}
    if not differences:
        return Comparison.EAGER
    indices_alone = job.name in UNSPECIFIED_TIES and list(differences) == ["output 1"]
    if indices_alone and differ_only_in_ties(sample, got, want):
        return Comparison.TIES
    if job.name in UNINITIALIZED or is_random(job, sample):
        if text := difference(outline(got), outline(want)):
            raise MismatchError(text)
        return Comparison.SHAPES
    try:
        exact = observe(job, sample, widen=True)
    except RuntimeError:  # The sample names a dtype, or the op has no float64 form.
        exact = {}
    for label, text in differences.items():
        if not is_as_accurate(got[label], want[label], exact.get(label)):
            raise MismatchError(f"{label}: {text}")
    return Comparison.FLOAT64


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def fails_without_frit(job: Job, sample: Any, want: dict[str, Any]) -> bool:
    """Whether tracing alone, with PyTorch's kernels and no decompositions, goes wrong too."""
    try:
        compare(job, sample, observe(job, sample, "aot_eager"), want)
    except Exception:
        return True
    return False


def check_sample(job: Job, sample: Any) -> tuple[Status, str, Comparison]:
    try:
        want = observe(job, sample)
    except Exception as error:
        return Status.UNTRACED, f"eager raises {describe(error)}", Comparison.NONE
    backend = mock.Mock(wraps=frit_backend)
    try:
        with mock.patch.object(fallback, "record") as record:
            got = observe(job, sample, lambda graph, inputs: backend(graph, inputs))
        if not backend.called:
            return Status.UNTRACED, "Dynamo captured no graph", Comparison.NONE
        comparison = compare(job, sample, got, want)
    except Exception as error:
        ours = backend.called and not fails_without_frit(job, sample, want)
        status = Status.WRONG if isinstance(error, MismatchError) else Status.ERROR
        return status if ours else Status.UNTRACED, describe(error), Comparison.NONE
    left = sorted({each.op for call in record.call_args_list for each in call.args[0]})
    return Status.FALLBACK if left else Status.NATIVE, " ".join(left), comparison


def check(job: Job, count: int, first: bool = False) -> Result:
    """The worst that happens to any of `count` samples."""
    result = Result(job.name, job.mode, Status.UNTRACED, "the OpInfo has no sample")
    # Random OpInfos set a seed inside the op, which Dynamo cannot trace. `observe` sets it instead.
    with mock.patch.object(catalogue, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k)):
        torch.default_generator.manual_seed(SEED)
        samples = list(job.op.sample_inputs_func(job.op, "cpu", job.dtype, job.mode == GRADIENT))
        for position in range(len(samples))[:count] if first else spread(len(samples), count):
            status, detail, comparison = check_sample(job, samples[position])
            if not result.samples or status > result.status:
                result.status, result.detail = status, detail and f"sample {position}: {detail}"
            result.samples.append(comparison)
    return result

"""When a compiled result counts as eager's. Every tolerance and exemption is here."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from conformance.opinfo.jobs import SEED, Job, Observation, observe
from conformance.opinfo.results import Comparison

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


def is_identical(got: Any, want: Any) -> bool:
    """A short cut, which is many times as fast as assert_close on large tensors."""
    if not all(isinstance(x, torch.Tensor) and x.layout == torch.strided for x in (got, want)):
        return False
    are_alike = (got.dtype, got.device) == (want.dtype, want.device)
    return are_alike and want.dtype in TOLERANCES and bool(got.equal(want))


def typical_size(x: torch.Tensor) -> float:
    """The root mean square, with zero for what is not finite."""
    return float(x.detach().float().nan_to_num(0, 0, 0).square().mean().sqrt().nan_to_num(0, 0, 0))


def difference(got: Any, want: Any, has_long_sums: bool = False) -> str | None:
    """A sum of many terms may cancel, and still has the rounding errors of a typical one."""
    rtol, atol = TOLERANCES.get(getattr(want, "dtype", torch.bool), (None, None))
    if isinstance(want, str):
        return None if got == want else f"{got!r} is not {want!r}"
    if is_identical(got, want):
        return None
    if has_long_sums and atol is not None:
        atol *= max(1, typical_size(want))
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
    seeds = range(SEED + 1, SEED + 20)  # Two draws of a few bits often agree by chance.
    usual = observe(job, [sample])
    return any(difference(observe(job, [sample], seed=seed), usual) for seed in seeds)


def differ_only_in_ties(sample: Any, got: Observation, want: Observation) -> bool:
    """For an op(x, k, dim), whether its indices are distinct and name elements equal to eager's."""
    x, indices = sample.input, got["output 1"]
    dim = sample.args[1] if len(sample.args) > 1 else sample.kwargs.get("dim", -1)
    indices = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
    distinct = (indices.sort(dim).values.diff(dim=dim) != 0).all()
    return bool(distinct) and x.gather(dim, indices).flatten().equal(want["output 0"].flatten())


def outline(seen: Observation) -> Observation:
    return dict(tree_map_only(torch.Tensor, torch.zeros_like, seen))


def compare(
    job: Job, sample: Any, got: Observation, want: Observation, has_long_sums: bool = False
) -> Comparison:
    """Raises MismatchError, or says how the two were found to agree."""
    if got.keys() != want.keys():
        raise MismatchError(f"got {list(got)}, expected {list(want)}")
    texts = {label: difference(got[label], want[label], has_long_sums) for label in want}
    differences = {label: text for label, text in texts.items() if text}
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
        exact = observe(job, [sample], widen=True)[0]
    except RuntimeError:  # The sample names a dtype, or the op has no float64 form.
        exact = {}
    for label, text in differences.items():
        if not is_as_accurate(got[label], want[label], exact.get(label)):
            raise MismatchError(f"{label}: {text}")
    return Comparison.FLOAT64

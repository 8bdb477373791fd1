"""Sorting, order statistics and searches. Among equal elements, the first comes first."""

import operator
from collections.abc import Callable, Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.internals import OpOverload
from frit.torch.lowerings.operands import Operand, comparable, converted, with_axis
from frit.torch.registry import Meta, aten, lowering

Found = tuple[Tensor, Tensor]


@lowering(aten.sort.default)
def sort(x: Tensor, axis: int, descending: bool) -> Found:
    order = native.argsort(x, axis, descending)
    return native.gather(x, axis, order) if x.ndim else x, order


@lowering(aten.sort.stable)
def sort_stably(x: Tensor, *, stable: bool | None, dim: int, descending: bool) -> Found:
    return sort(x, dim, descending)


@lowering(aten.topk.default)
def topk(x: Tensor, k: int, axis: int = -1, largest: bool = True, ordered: bool = True) -> Found:
    values, indices = native.topk(x, k if x.ndim else 1, axis, largest)
    return values, indices


def _ranked(x: Tensor, axis: int, keep: bool, rank_of: Callable[[Tensor], Tensor]) -> Found:
    """The element that sorting would put at a rank, which may differ from row to row."""
    rows = with_axis(x)
    index = native.take_along_axis(native.argsort(rows, axis, False), rank_of(rows), axis)
    value = native.take_along_axis(rows, index, axis)
    if keep and x.ndim:
        return value, index
    return native.squeeze(value, [axis]), native.squeeze(index, [axis])


@lowering(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, axis: int = -1, keep: bool = False) -> Found:
    return _ranked(x, axis, keep, lambda rows: native.full([1] * rows.ndim, k - 1, DType.Int64))


def _count_numbers(rows: Tensor, axis: int) -> Tensor:
    """NaN sorts last, so this is also the rank of the first NaN."""
    return native.sum(native.eq(rows, rows), [axis], True)


@lowering(aten.median.dim)
def median(x: Tensor, axis: int, keep: bool = False) -> Found:
    def rank_of(rows: Tensor) -> Tensor:
        length, numbers = rows.shape[axis], _count_numbers(rows, axis)
        return native.where(native.lt(numbers, length), numbers, (length - 1) // 2)

    return _ranked(x, axis, keep, rank_of)


@lowering(aten.nanmedian.dim)
def nanmedian(x: Tensor, axis: int, keep: bool = False) -> Found:
    return _ranked(
        x, axis, keep, lambda rows: native.trunc_divide(_count_numbers(rows, axis) - 1, 2)
    )


def _register_of_all(along: Callable[[Tensor, int], Found], op: OpOverload) -> None:
    @lowering(op)
    def lower(x: Tensor) -> Tensor:
        if 0 in x.shape:
            return converted(float("nan"), DType.Float32)
        return along(native.flatten(x), 0)[0]


_register_of_all(median, aten.median.default)
_register_of_all(nanmedian, aten.nanmedian.default)


def bisect(sequence: Tensor, values: Operand, shape: Sequence[int], *, right: bool) -> Tensor:
    """Takes eager's steps, so that NaN and unsorted sequences give eager's answers too."""
    beyond = native.gt if right else native.ge
    length = sequence.shape[-1]
    # With an axis, a probe takes the sequence's part in promotion against a 0-d value.
    sizes = shape or [1]
    low, high = native.zeros(sizes, DType.Int64), native.full(sizes, length, DType.Int64)
    for _ in range(operator.index(length).bit_length()):
        middle = (low + high) >> 1
        inside = native.minimum(middle, length - 1)
        if sequence.ndim == 1:
            probe = native.take(sequence, inside, 0)
        else:
            probe = native.gather(sequence, -1, inside)
        goes_down = beyond(*comparable(probe, values)) | native.eq(low, high)
        low, high = native.where(goes_down, low, middle + 1), native.where(goes_down, middle, high)
    return native.reshape(low, shape)


@lowering(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    sequence: Tensor,
    values: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
    out: Meta,
) -> Tensor:
    if sorter is not None:
        sequence = native.gather(sequence, -1, sorter)
    return bisect(sequence, values, out.shape, right=right or side == "right")


@lowering(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(
    values: Operand, bounds: Tensor, *, out_int32: bool, right: bool, out: Meta
) -> Tensor:
    return bisect(bounds, values, out.shape, right=right)

"""Sorting, order statistics and searches. Among equal elements, the first comes first."""

from collections.abc import Callable

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.internals import OpOverload
from frit.torch.lowerings.operands import Operand, comparable, converted
from frit.torch.registry import aten, lowering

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
    return native.topk(x, k if x.ndim else 1, axis, largest)


@lowering(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, axis: int, keep: bool) -> Found:
    return native.kthvalue(x, k, axis, keep)


def _register_median(
    median: Callable[[Tensor, int, bool], Found], along: OpOverload, of_all: OpOverload
) -> None:
    @lowering(along)
    def lower(x: Tensor, axis: int, keep: bool) -> Found:
        return median(x, axis, keep)

    @lowering(of_all)
    def lower_all(x: Tensor) -> Tensor:
        if 0 in x.shape:
            return converted(float("nan"), DType.Float32)
        return median(native.flatten(x), 0, False)[0]


_register_median(native.median, aten.median.dim, aten.median.default)
_register_median(native.nanmedian, aten.nanmedian.dim, aten.nanmedian.default)


@lowering(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    sequence: Tensor,
    values: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Tensor:
    return native.searchsorted(*comparable(sequence, values), right or side == "right", sorter)


@lowering(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(values: Operand, bounds: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return native.searchsorted(*comparable(bounds, values), right)

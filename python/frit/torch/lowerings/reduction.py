"""Reductions and scans."""

from collections.abc import Callable, Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.internals import OpOverload
from frit.torch.lowerings.operands import converted
from frit.torch.registry import Meta, aten, lowering

Axes = int | Sequence[int] | None
Reduction = Callable[[Tensor, list[int], bool], Tensor]
Scan = Callable[[Tensor, int], Tensor]


def _named(x: Tensor, axes: Axes) -> list[int]:
    """To most of ATen's reductions, an empty list names every axis."""
    return [axes] if isinstance(axes, int) else list(axes or range(x.ndim))


def _register_converting(reduce: Reduction, *ops: OpOverload) -> None:
    """These convert their input to the dtype of their result."""

    @lowering(*ops)
    def lower(x: Tensor, axes: Axes = None, keep: bool = False, *, out: Meta) -> Tensor:
        return reduce(x.to(out.dtype), _named(x, axes), keep)


_register_converting(native.sum, aten.sum.default, aten.sum.dim_IntList)
_register_converting(native.prod, aten.prod.default, aten.prod.dim_int)
_register_converting(native.amax, aten.amax.default, aten.max.default)
_register_converting(native.amin, aten.amin.default, aten.min.default)
_register_converting(native.logsumexp, aten.logsumexp.default)


@lowering(aten.mean.default, aten.mean.dim)
def mean(x: Tensor, axes: Axes = None, keep: bool = False, *, out: Meta) -> Tensor:
    wide = native.promote_types(out.dtype, DType.Float32)
    return native.mean(x.to(wide), _named(x, axes), keep)


def _register_logical(reduce: Reduction, *ops: OpOverload) -> None:
    """To these an empty list names no axis."""

    @lowering(*ops)
    def lower(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
        return reduce(x, [] if axes == [] else _named(x, axes), keep)


_register_logical(native.any, aten.any.default, aten.any.dim, aten.any.dims)
_register_logical(native.all, aten.all.default, aten.all.dim, aten.all.dims)


def _register_extreme(
    value: Reduction, position: Reduction, both: OpOverload, arg: OpOverload
) -> None:
    @lowering(arg)
    def lower_position(x: Tensor, axis: int | None = None, keep: bool = False) -> Tensor:
        return position(x, _named(x, axis), keep)

    @lowering(both)
    def lower_both(x: Tensor, axis: int, keep: bool = False) -> tuple[Tensor, Tensor]:
        return value(x, [axis], keep), position(x, [axis], keep)


_register_extreme(native.amax, native.argmax, aten.max.dim, aten.argmax.default)
_register_extreme(native.amin, native.argmin, aten.min.dim, aten.argmin.default)


def _register_spread(
    spread: Callable[[Tensor, list[int], bool, float], Tensor],
    alone: OpOverload,
    with_mean: OpOverload,
) -> None:
    @lowering(alone)
    def lower(
        x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False
    ) -> Tensor:
        return spread(x, _named(x, axes), keepdim, 1 if correction is None else correction)

    @lowering(with_mean)
    def lower_with_mean(
        x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False
    ) -> tuple[Tensor, Tensor]:
        centre = native.mean(x, _named(x, axes), keepdim)
        return lower(x, axes, correction=correction, keepdim=keepdim), centre


_register_spread(native.var, aten.var.correction, aten.var_mean.correction)
_register_spread(native.stddev, aten.std.correction, aten.std_mean.correction)


@lowering(aten.linalg_vector_norm.default)
def vector_norm(
    x: Tensor, p: float = 2, axes: Axes = None, keep: bool = False, *, out: Meta
) -> Tensor:
    if 0 in out.shape:
        return native.zeros(out.shape, out.dtype)
    return native.vector_norm(converted(x, out.dtype), p, _named(x, axes), keep)


def _register_scan(scan: Scan, op: OpOverload) -> None:
    @lowering(op)
    def lower(x: Tensor, axis: int, *, out: Meta) -> Tensor:
        return scan(x.to(out.dtype), axis)


_register_scan(native.cumsum, aten.cumsum.default)
_register_scan(native.cumprod, aten.cumprod.default)
_register_scan(native.logcumsumexp, aten.logcumsumexp.default)
lowering(aten.cummax.default)(lambda x, axis: native.cummax_with_indices(x, axis))
lowering(aten.cummin.default)(lambda x, axis: native.cummin_with_indices(x, axis))

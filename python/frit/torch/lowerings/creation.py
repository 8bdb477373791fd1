"""Tensors made from numbers. Their shape and dtype are those that tracing expects."""

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import (
    Number,
    Operand,
    converted,
    is_always,
    is_float,
    positions,
    varies,
)
from frit.torch.registry import Meta, Unsupported, aten, lowering, prims


def _filled(value: Operand, out: Meta) -> Tensor:
    if out.may_overlap_itself():
        raise Unsupported("its strides make its elements overlap")
    return native.expand(converted(value, out.dtype), out.shape)


@lowering(
    aten.empty.memory_format,
    aten.empty_like.default,
    aten.empty_permuted.default,
    aten.empty_strided.default,
    aten.new_empty.default,
    aten.new_empty_strided.default,
    aten.new_zeros.default,
    aten.zero.default,
    aten.zeros.default,
    aten.zeros_like.default,
    aten._efficientzerotensor.default,
)
def zeros(*_: object, out: Meta) -> Tensor:
    return _filled(0, out)


@lowering(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def ones(*_: object, out: Meta) -> Tensor:
    return _filled(1, out)


@lowering(
    aten.fill.Scalar,
    aten.fill.Tensor,
    aten.full.default,
    aten.full_like.default,
    aten.new_full.default,
    aten.scalar_tensor.default,
)
def full(*arguments: Operand, out: Meta) -> Tensor:
    return _filled(arguments[-1], out)


def _counted(start: Number, step: Number, out: Meta) -> Tensor:
    """For an integer dtype, eager truncates the start and the step before it counts."""
    counts = positions(out.shape, 0)
    if native.is_floating(out.dtype) and (is_float(start) or is_float(step)):
        counts = converted(counts, DType.Float64)
    if not is_always(step, 1):
        counts = counts * converted(step, counts.dtype)
    if not is_always(start, 0):
        counts = counts + converted(start, counts.dtype)
    return converted(counts, out.dtype)


@lowering(aten.arange.default)
def arange(stop: Number, *, out: Meta) -> Tensor:
    return _counted(0, 1, out)


@lowering(aten.arange.start, aten.arange.start_step)
def arange_from(start: Number, stop: Number, step: Number = 1, *, out: Meta) -> Tensor:
    return _counted(start, step, out)


@lowering(prims.iota.default)
def iota(length: int, *, start: int, step: int, requires_grad: bool, out: Meta) -> Tensor:
    return _counted(start, step, out)


@lowering(aten.linspace.default)
def linspace(start: Number, stop: Number, count: int, *, out: Meta) -> Tensor:
    return native.linspace(start, stop, count, out.dtype)


@lowering(aten.logspace.default)
def logspace(start: Number, stop: Number, count: int, base: float, *, out: Meta) -> Tensor:
    first, last = (converted(end, DType.Float64) if varies(end) else end for end in (start, stop))
    return native.logspace(first, last, count, base, out.dtype)


@lowering(aten.eye.default, aten.eye.m)
def eye(*_: int, out: Meta) -> Tensor:
    """PyTorch's rule counts in a dtype that frit lacks."""
    is_diagonal = native.eq(positions(out.shape, 0), positions(out.shape, 1))
    return native.where(is_diagonal, converted(1, out.dtype), converted(0, out.dtype))


@lowering(aten.tril.default)
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    return native.tril(x, diagonal)


@lowering(aten.triu.default)
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return native.triu(x, diagonal)

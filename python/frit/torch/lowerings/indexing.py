"""Reading and writing the positions that tensors name. A bad index raises when the kernel runs."""

import math
from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, ScatterReduce, Tensor
from frit.torch.lowerings.operands import Number, Operand, converted, is_always, is_empty, with_axis
from frit.torch.registry import Meta, Unsupported, aten, lowering

Indices = Sequence[Tensor | None]

_REDUCTIONS = {
    "add": ScatterReduce.Sum,
    "sum": ScatterReduce.Sum,
    "multiply": ScatterReduce.Prod,
    "prod": ScatterReduce.Prod,
    "mean": ScatterReduce.Mean,
    "amax": ScatterReduce.Max,
    "amin": ScatterReduce.Min,
}


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (DType.Bool, DType.UInt8)


def _on_axis(x: Tensor, axis: int, index: Tensor) -> Indices:
    return [*[None] * (axis % x.ndim), native.flatten(index)]


@lowering(aten.embedding.default)
def embedding(table: Tensor, indices: Tensor, *_: object, out: Meta) -> Tensor:
    return native.reshape(native.index_select(table, 0, native.flatten(indices)), out.shape)


@lowering(aten.index_select.default)
def index_select(x: Tensor, axis: int, indices: Tensor, *, out: Meta) -> Tensor:
    return native.reshape(native.index_select(with_axis(x), axis, indices), out.shape)


@lowering(aten.gather.default)
def gather(x: Tensor, axis: int, indices: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if is_empty(indices.shape):  # Empty indices may have any rank and dtype.
        return native.zeros(indices.shape, x.dtype)
    return native.reshape(native.gather(with_axis(x), axis, with_axis(indices)), indices.shape)


@lowering(aten.take.default)
def take(x: Tensor, indices: Tensor) -> Tensor:
    return native.take(native.flatten(x), indices, 0)


@lowering(aten.put.default)
def put(x: Tensor, indices: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    written = native.index_put(
        native.flatten(x), [native.flatten(indices)], native.flatten(source), accumulate
    )
    return native.reshape(written, x.shape)


@lowering(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(x: Tensor, indices: Indices) -> Tensor:
    if any(map(_is_mask, indices)):
        raise Unsupported("a mask selects a number of elements that depends on its values")
    return native.index(x, indices)


def _put_under_mask(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    """`x[mask] = values` is a select, if the values are the same for every chosen position."""
    (axis, mask), *others = [(a, index) for a, index in enumerate(indices) if index is not None]
    trailing = x.ndim - axis - mask.ndim
    leading = max(values.ndim - trailing, 0)
    if others or math.prod(values.shape[:leading]) != 1:
        raise Unsupported("a mask selects a number of elements that depends on its values")
    mask = native.reshape(converted(mask, DType.Bool), [*mask.shape] + [1] * trailing)
    values = converted(native.reshape(values, values.shape[leading:]), x.dtype)
    return native.where(mask, x + values if accumulate else values, x)


@lowering(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    if any(map(_is_mask, indices)):
        return _put_under_mask(x, indices, values, accumulate)
    return native.index_put(x, indices, values, accumulate)


@lowering(aten.index_add.default)
def index_add(
    x: Tensor, axis: int, indices: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    source = source if is_always(alpha, 1) else source * converted(alpha, x.dtype)
    return native.reshape(native.index_add(with_axis(x), axis, indices, with_axis(source)), x.shape)


@lowering(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(x: Tensor, axis: int, indices: Tensor, value: Operand) -> Tensor:
    base = with_axis(x)
    filled = native.index_put(base, _on_axis(base, axis, indices), converted(value, x.dtype), False)
    return native.reshape(filled, x.shape)


@lowering(aten.scatter_reduce.two)
def scatter_reduce(
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Operand,
    reduce: str | None,
    *,
    include_self: bool = True,
) -> Tensor:
    if is_empty(indices.shape):  # Empty indices may have any rank and dtype.
        return x
    operands = with_axis(x), axis, with_axis(indices)
    source = with_axis(source) if isinstance(source, Tensor) else converted(source, x.dtype)
    if reduce is None:
        return native.reshape(native.scatter(*operands, source), x.shape)
    reduced = native.scatter_reduce(*operands, source, _REDUCTIONS[reduce], include_self)
    return native.reshape(reduced, x.shape)


@lowering(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(
    x: Tensor, axis: int, indices: Tensor, source: Operand, *, reduce: str | None = None
) -> Tensor:
    return scatter_reduce(x, axis, indices, source, reduce)


@lowering(aten.scatter_add.default)
def scatter_add(x: Tensor, axis: int, indices: Tensor, source: Tensor) -> Tensor:
    return scatter_reduce(x, axis, indices, source, "sum")


@lowering(aten.index_reduce.default, aten.index_copy.default)
def index_reduce(
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Tensor,
    reduce: str | None = None,
    *,
    include_self: bool = True,
) -> Tensor:
    source = with_axis(source)
    trailing = source.ndim - 1 - axis % source.ndim
    spread = native.reshape(indices, [source.shape[axis]] + [1] * trailing)
    spread = native.expand(spread, source.shape)
    return scatter_reduce(x, axis, spread, source, reduce, include_self=include_self)


@lowering(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor, *, out: Meta) -> Tensor:
    if 0 in source.shape:
        raise Unsupported("an empty source has no element to stand in where the mask is false")
    mask = native.expand(mask, out.shape)
    ranks = native.reshape(native.cumsum(native.flatten(mask), 0), out.shape)
    return native.where(mask, take(source, native.maximum(ranks - 1, 0)), x)


def _packed(values: Tensor, mask: Tensor, count: int, filler: Number) -> Tensor:
    """The first `count` of the values that a vector of bools selects."""
    # What is left out goes to one spare element.
    targets = native.where(mask, native.minimum(native.cumsum(mask, 0) - 1, count), count)
    packed = native.scatter(native.full([count + 1], filler, values.dtype), 0, targets, values)
    return native.slice(packed, 0, 0, count)


@lowering(aten.masked_scatter_backward.default)
def masked_scatter_backward(gradient: Tensor, mask: Tensor, shape: Sequence[int]) -> Tensor:
    mask = native.flatten(native.expand(mask, gradient.shape))
    return native.reshape(_packed(native.flatten(gradient), mask, math.prod(shape), 0), shape)


@lowering(aten.nonzero_static.default)
def nonzero_static(x: Tensor, *, size: int, fill_value: int, out: Meta) -> Tensor:
    if x.ndim == 0 or x.numel() == 0:
        return native.full(out.shape, fill_value, out.dtype)
    found = _packed(native.arange(x.numel()), native.flatten(x).to(DType.Bool), size, -1)
    columns = [found // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)]
    return native.where(native.unsqueeze(found < 0, 1), fill_value, native.stack(columns, 1))

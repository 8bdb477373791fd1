"""Reading and writing the positions that tensors name. A bad index raises when the kernel runs."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, ScatterReduce, Tensor
from frit.torch.lowerings.counted import Counted, count_true
from frit.torch.lowerings.operands import (
    Number,
    Operand,
    converted,
    gradient_of,
    is_always,
    is_empty,
    with_axis,
)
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
    return native.put(x, indices, source, accumulate)


def _only_mask(indices: Indices) -> tuple[int, Tensor]:
    """With the first of its axes."""
    (axis, mask), *others = [(a, each) for a, each in enumerate(indices) if each is not None]
    if others:
        raise Unsupported("a mask stands beside other indices")
    return axis, mask.to(DType.Bool)


@lowering(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(x: Tensor, indices: Indices, *, out: Meta, counted: Counted) -> Tensor:
    if not any(map(_is_mask, indices)):
        return native.index(x, indices)
    axis, mask = _only_mask(indices)
    counted(count_true(mask))
    rows = native.reshape(x, [*x.shape[:axis], mask.numel(), *x.shape[axis + mask.ndim :]])
    picked = native.nonzero_static(native.flatten(mask), out.shape[axis], -1)
    return native.index_select(rows, axis, native.flatten(picked))


@lowering(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    if not any(map(_is_mask, indices)):
        return native.index_put(x, indices, values, accumulate)
    axis, mask = _only_mask(indices)
    trailing = x.ndim - axis - mask.ndim
    along = values.ndim - trailing - 1
    if all(is_always(size, 1) for size in values.shape[: max(along + 1, 0)]):
        return native.index_put(x, [*indices[:axis], mask], values, accumulate)
    # A spare row stands in where there is none.
    count, given = count_true(mask), converted(values.shape[along], DType.Int64)
    values = native.pad(values, [(0, int(each == along)) for each in range(values.ndim)])
    ranks = native.minimum(native.cumsum(native.flatten(mask), 0), given)
    ranks = native.checked(
        native.maximum(ranks - 1, 0),
        native.eq(count, given) | native.eq(given, 1),
        "index_put: the number of values differs from that of the positions that the mask picks",
    )
    spread = native.take(values, native.reshape(ranks, mask.shape), along)
    mask = native.reshape(mask, [*mask.shape, *[1] * trailing])
    return native.reshape(native.where(mask, x + spread if accumulate else spread, x), x.shape)


@lowering(aten.index_add.default)
def index_add(
    x: Tensor, axis: int, indices: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    source = source if is_always(alpha, 1) else source * converted(alpha, x.dtype)
    return native.reshape(native.index_add(with_axis(x), axis, indices, with_axis(source)), x.shape)


@lowering(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(x: Tensor, axis: int, indices: Tensor, value: Operand) -> Tensor:
    filled = native.index_fill(with_axis(x), axis, indices, converted(value, x.dtype))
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


@lowering(aten.index_copy.default)
def index_copy(x: Tensor, axis: int, indices: Tensor, source: Tensor) -> Tensor:
    return native.reshape(
        native.index_copy(with_axis(x), axis, indices, with_axis(source)), x.shape
    )


@lowering(aten.index_reduce.default)
def index_reduce(
    x: Tensor, axis: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    operands = with_axis(x), axis, indices, with_axis(source)
    return native.reshape(
        native.index_reduce(*operands, _REDUCTIONS[reduce], include_self), x.shape
    )


@lowering(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    return native.masked_scatter(x, mask, source)


@lowering(aten.masked_scatter_backward.default)
def masked_scatter_backward(grad: Tensor, mask: Tensor, shape: Sequence[int]) -> Tensor:
    if is_empty(shape):
        return native.zeros(shape)
    return gradient_of(lambda source: native.masked_scatter(grad, mask, source), shape, grad)


@lowering(aten.nonzero_static.default)
def nonzero_static(x: Tensor, *, size: int, fill_value: int) -> Tensor:
    return native.nonzero_static(x, size, fill_value)

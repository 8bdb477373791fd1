"""Views and joins. Values are immutable here, so a view and a copy are the same."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, is_empty, with_axis
from frit.torch.registry import Meta, aten, lowering, prims


@lowering(
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.detach_copy.default,
    aten.lift_fresh.default,
    aten.lift_fresh_copy.default,
)
def same(x: Tensor) -> Tensor:
    return x


@lowering(
    aten._unsafe_view.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
    aten.view.default,
    aten.view_copy.default,
)
def reshape(x: Tensor, *_: object, out: Meta) -> Tensor:
    return native.reshape(x, out.shape)


@lowering(aten.view.dtype, aten.view_copy.dtype)
def reinterpret(x: Tensor, _: object, *, out: Meta) -> Tensor:
    if out.dtype == DType.Bool and x.dtype != DType.Bool:
        return native.bitcast(x, DType.UInt8).to(DType.Bool)
    return native.bitcast(x, out.dtype)


@lowering(aten.expand.default)
def expand(x: Tensor, _: object, *, implicit: bool = False, out: Meta) -> Tensor:
    return native.expand(x, out.shape)


@lowering(prims.broadcast_in_dim.default)
def broadcast_in_dim(x: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    sizes = dict(zip(axes, x.shape, strict=True))
    return native.expand(native.reshape(x, [sizes.get(a, 1) for a in range(len(shape))]), shape)


@lowering(aten.permute.default, aten.permute_copy.default)
def permute(x: Tensor, axes: Sequence[int]) -> Tensor:
    return native.permute(x, axes)


@lowering(aten.transpose.int, aten.t.default)
def transpose(x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    return native.transpose(x, a, b) if x.ndim else x


@lowering(aten.flip.default)
def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    return native.flip(x, axes)


@lowering(aten.diagonal.default)
def diagonal(x: Tensor, offset: int = 0, row_axis: int = 0, column_axis: int = 1) -> Tensor:
    return native.diagonal(x, offset, row_axis, column_axis)


@lowering(aten.diagonal_scatter.default)
def diagonal_scatter(
    x: Tensor, source: Tensor, offset: int = 0, row_axis: int = 0, column_axis: int = 1
) -> Tensor:
    return native.diagonal_scatter(x, source, offset, row_axis, column_axis)


@lowering(aten.unfold.default, aten.unfold_copy.default)
def unfold(x: Tensor, axis: int, size: int, step: int, *, out: Meta) -> Tensor:
    if size == 0:
        return native.zeros(out.shape, out.dtype)
    return native.reshape(native.unfold(with_axis(x), axis, size, step), out.shape)


@lowering(aten.slice.Tensor, aten.slice_copy.Tensor)
def slice_(
    x: Tensor, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1
) -> Tensor:
    return native.slice(x, axis, start, stop, step)


@lowering(aten.select.int, aten.select_copy.int)
def select(x: Tensor, axis: int, index: int) -> Tensor:
    return native.select(x, axis, index)


@lowering(aten.slice_scatter.default)
def slice_scatter(
    x: Tensor,
    source: Tensor,
    axis: int = 0,
    start: int | None = None,
    stop: int | None = None,
    step: int = 1,
) -> Tensor:
    length, start = x.shape[axis], 0 if start is None else start
    from_the_end = -native.larger(native.smaller(start, 0), -1)
    first = native.smaller(native.larger(start + from_the_end * length, 0), length)
    return native.slice_update(x, source, axis, first, step)


@lowering(aten.select_scatter.default)
def select_scatter(x: Tensor, source: Tensor, axis: int, index: int) -> Tensor:
    return native.slice_update(x, native.unsqueeze(source, axis), axis, index, 1)


@lowering(aten.split.Tensor, aten.unsafe_split.Tensor, aten.split_copy.Tensor)
def split(x: Tensor, size: int, axis: int = 0, *, out: Sequence[Meta]) -> list[Tensor]:
    """Dynamo guards the number of pieces, even where their sizes vary."""
    return native.split(x, [piece.shape[axis] for piece in out], axis)


@lowering(aten.split_with_sizes.default, aten.unsafe_split_with_sizes.default)
def split_with_sizes(x: Tensor, sizes: Sequence[int], axis: int = 0) -> list[Tensor]:
    return native.split(x, sizes, axis)


@lowering(aten.unbind.int, aten.unbind_copy.int)
def unbind(x: Tensor, axis: int = 0) -> list[Tensor]:
    return native.unbind(x, axis)


@lowering(aten.cat.default)
def cat(parts: Sequence[Tensor], axis: int = 0, *, out: Meta) -> Tensor:
    # An empty vector may stand beside tensors of any shape, and still takes part in promotion.
    filled = [converted(part, out.dtype) for part in parts if not is_empty(part.shape)]
    return native.concat(filled, axis) if filled else native.zeros(out.shape, out.dtype)


@lowering(aten.stack.default)
def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return native.stack(parts, axis)


@lowering(aten.repeat.default)
def repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    return native.tile(x, counts)


@lowering(aten.roll.default)
def roll(x: Tensor, shifts: Sequence[int], axes: Sequence[int] = ()) -> Tensor:
    if not axes:
        return native.reshape(native.roll(native.flatten(x), shifts[0], 0), x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        x = native.roll(x, shift, axis)
    return x

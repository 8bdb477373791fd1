"""as_strided and its scatter, which address a tensor's storage and not its axes.

The storage is rebuilt as a vector, from the strides that the tensor would have in eager mode.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, positions
from frit.torch.registry import Meta, Unsupported, aten, lowering


def _span(meta: Meta) -> int:
    """How many elements of the storage lie from the first element to the last."""
    return 1 + sum((size - 1) * step for size, step in zip(meta.shape, meta.strides, strict=True))


def _outermost_first(meta: Meta) -> list[int]:
    return meta.dense_order() or sorted(range(len(meta.shape)), key=lambda a: -meta.strides[a])


def _is_dense(meta: Meta) -> bool:
    return meta.dense_order() is not None


def _in_storage_order(x: Tensor, meta: Meta) -> Tensor:
    return native.flatten(native.permute(x, _outermost_first(meta)))


def _read(storage: Tensor, view: Meta) -> Tensor:
    """Each axis takes windows, a stride apart, that are just long enough for the axes within it."""
    length = _span(view)
    x = native.narrow(storage, 0, view.offset, length)
    order = _outermost_first(view)
    sizes = [view.shape[axis] if view.strides[axis] else 1 for axis in order]
    if not _is_dense(view):
        for axis, size in zip(order, sizes, strict=True):
            if size > 1:
                length -= (size - 1) * view.strides[axis]
                x = native.unfold(x, -1, length, view.strides[axis])
    x = native.permute(native.reshape(x, sizes), [order.index(axis) for axis in range(len(order))])
    return native.expand(x, view.shape)


def _write(storage: Tensor, view: Meta, values: Tensor) -> Tensor:
    if _is_dense(view):
        return native.slice_update(storage, _in_storage_order(values, view), 0, view.offset)
    steps = (positions(view.shape, axis) * stride for axis, stride in enumerate(view.strides))
    return native.index_put(storage, [sum(steps, converted(view.offset, DType.Int64))], values)


def _view(base: Meta, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Meta:
    offset = base.offset if offset is None else offset
    return dataclasses.replace(base, shape=tuple(shape), strides=tuple(strides), offset=offset)


@lowering(aten.as_strided.default, aten.as_strided_copy.default)
def as_strided(x: Tensor, *geometry: Any, metas: Sequence[Any]) -> Tensor:
    base = metas[0]
    view = _view(base, *geometry)
    if 0 in view.shape:
        return native.zeros(view.shape, x.dtype)
    start = view.offset - base.offset
    if not _is_dense(base) or start < 0 or start + _span(view) > x.numel():
        raise Unsupported("it may read storage that lies outside its operand")
    return _read(_in_storage_order(x, base), dataclasses.replace(view, offset=start))


@lowering(aten.as_strided_scatter.default)
def as_strided_scatter(x: Tensor, source: Tensor, *geometry: Any, metas: Sequence[Any]) -> Tensor:
    base = metas[0]
    view = _view(base, *geometry)
    if 0 in view.shape or 0 in base.shape:
        return x
    if base.may_overlap_itself():  # PyTorch then writes into a dense copy.
        raise Unsupported("the elements of its operand overlap")
    length = max(each.offset + _span(each) for each in (base, view))
    if _is_dense(base) and length == x.numel():
        storage = _in_storage_order(x, base)
    else:
        storage = _write(native.zeros([length], x.dtype), base, x)
    return _read(_write(storage, view, source), base)

"""Ops for which the size of the result depends on the data."""

from collections.abc import Callable, Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import is_empty
from frit.torch.lowerings.sorting import sort
from frit.torch.registry import Meta, Unsupported, aten, lowering, prefer_pytorch

Counted = Callable[[Tensor], None]


def count_true(x: Tensor) -> Tensor:
    return native.sum(x.to(DType.Bool), None, False)


@lowering(aten.nonzero.default)
def nonzero(x: Tensor, *, out: Meta, counted: Counted) -> Tensor:
    counted(count_true(x))
    return native.nonzero_static(x, out.shape[0], -1)


@lowering(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor, *, out: Meta, counted: Counted) -> Tensor:
    counted(count_true(native.where(mask, native.full(x.shape, True, DType.Bool), False)))
    return native.masked_select(x, mask, out.shape[0])


def _count_runs(x: Tensor) -> Tensor:
    return count_true(native.ne(x, native.roll(x, 1, 0)) | native.eq(native.arange(x.numel()), 0))


def _as_asked(results: Sequence[Tensor], out: Sequence[Meta]) -> list[Tensor]:
    """What the caller did not ask for is empty."""
    pairs = zip(results, out, strict=False)
    return [native.zeros(meta.shape) if is_empty(meta.shape) else x for x, meta in pairs]


@lowering(aten._unique.default, aten._unique2.default)
def unique(x: Tensor, *_: bool, out: Sequence[Meta], counted: Counted) -> list[Tensor]:
    counted(_count_runs(sort(native.flatten(x), 0, False)[0]))
    return _as_asked(native.unique(x, out[0].shape[0]), out)


@lowering(aten.unique_consecutive.default)
def unique_consecutive(
    x: Tensor,
    inverse: bool,
    counts: bool,
    axis: int | None,
    *,
    out: Sequence[Meta],
    counted: Counted,
) -> list[Tensor]:
    if axis is not None:
        raise Unsupported("frit compares elements, and not slices")
    prefer_pytorch(out[0], "its one pass", x.numel())
    counted(_count_runs(native.flatten(x)))
    return _as_asked(native.unique_consecutive(x, out[0].shape[0]), out)


@lowering(aten.bincount.default)
def bincount(
    x: Tensor, weights: Tensor | None, least: int, *, out: Meta, counted: Counted
) -> Tensor:
    ends = native.concat([x.to(DType.Int64) + 1, native.full([1], least, DType.Int64)], 0)
    counted(native.amax(ends, None, False))
    return native.bincount(x, weights, least, out.shape[0])


@lowering(aten.repeat_interleave.Tensor)
def repeat_interleave(
    repeats: Tensor, *, output_size: int | None, out: Meta, counted: Counted
) -> Tensor:
    repeats = native.checked(
        repeats, native.le(0, repeats), "repeat_interleave: a count is negative"
    )
    total, size = native.sum(repeats, None, False), out.shape[0]
    counted(total)
    is_right = native.eq(total, size)
    ends = native.checked(
        native.cumsum(repeats, 0), is_right, "repeat_interleave: output_size is not the sum"
    )
    marks = native.scatter_reduce(
        native.zeros([size + 1], DType.Int64),
        0,
        native.minimum(ends, size),
        native.full([], 1, DType.Int64),
        native.ScatterReduce.Sum,
        True,
    )
    return native.cumsum(native.narrow(marks, 0, 0, size), 0)

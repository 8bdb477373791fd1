"""Max, average and adaptive pooling over two or three axes. One axis arrives as two."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.layer import with_trailing_axes
from frit.torch.lowerings.operands import widened
from frit.torch.lowerings.windows import Slide, slides_of, spread, windows
from frit.torch.registry import Meta, aten, lowering
from frit.torch.shapes.meta import torch_dtype

Sizes = Sequence[int]

_ADAPTIVE_AVERAGE = {2: native.adaptive_avg_pool2d, 3: native.adaptive_avg_pool3d}


def _for_each_rank(*names: str) -> Callable[[Callable[..., object]], None]:
    """Registers a lowering, whose first parameter is the rank, for the 2-d and 3-d ops."""

    def register(function: Callable[..., object]) -> None:
        for name, rank in itertools.product(names, (2, 3)):
            lowering(getattr(aten, name.format(rank)).default)(functools.partial(function, rank))

    return register


def _pooling_slides(
    rank: int, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)
) -> list[Slide]:
    return slides_of(rank, kernel, stride or kernel, padding, dilation)


def _last_axes(rank: int) -> list[int]:
    return list(range(-rank, 0))


def _outer_product(vectors: Sequence[Tensor]) -> Tensor:
    product, *rest = vectors
    for vector in rest:
        product = with_trailing_axes(product, 1) * vector
    return product


def _lowest(dtype: DType) -> float:
    return -math.inf if native.is_floating(dtype) else torch.iinfo(torch_dtype(dtype)).min


def _positions(extents: Sizes) -> tuple[Tensor, int]:
    """The row-major position of each element of a plane, and one beyond them all."""
    count = math.prod(extents)
    dtype = DType.Int32 if native.provably_at_most(count, 2**31 - 1) else DType.Int64
    return native.reshape(native.arange(count, dtype), extents), count


def _max_and_position(
    values: Tensor, positions: Tensor, beyond: int, axes: Sizes
) -> tuple[Tensor, Tensor]:
    """As in PyTorch, the position is that of the last NaN, or else of the first maximum."""
    peak = native.amax(values, axes, keepdims=True)
    ranks = native.where(native.eq(values, peak), positions, beyond)
    best = native.amin(native.where(native.isnan(values), ~positions, ranks), axes)
    return native.squeeze(peak, axes), native.where(best < 0, ~best, best)


@_for_each_rank("max_pool{}d_with_indices")
def _max_pool(
    rank: int,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    *,
    out: list[Meta],
) -> tuple[Tensor, Tensor]:
    slides, counts = _pooling_slides(rank, kernel, stride, padding, dilation), out[0].shape[-rank:]
    positions, beyond = _positions(x.shape[-rank:])
    values = windows(x, slides, counts, _lowest(x.dtype))
    positions = windows(positions, slides, counts, beyond)
    return _max_and_position(values, positions, beyond, _last_axes(rank))


@_for_each_rank("max_pool{}d_with_indices_backward", "adaptive_max_pool{}d_backward")
def _max_pool_backward(rank: int, grad: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """Of the other arguments it needs only the last, the positions of the maxima."""
    positions, grad = (native.flatten(each, -rank) for each in (rest[-1], widened(grad)))
    zeros = native.zeros_like(native.flatten(x, -rank), grad.dtype)
    return native.reshape(native.scatter_add(zeros, -1, positions, grad), x.shape)


def _divisors(
    slides: list[Slide], counts: Sizes, extents: Sizes, count_padding: bool
) -> Tensor | int:
    """How many elements each window averages. What hangs beyond the padding never counts."""
    lengths, is_uniform = [], True
    for slide, count, extent in zip(slides, counts, extents, strict=True):
        counted = slide.padding if count_padding else 0
        starts = native.arange(count) * slide.stride - slide.padding
        ends = native.minimum(starts + slide.size, extent + counted)
        lengths.append(ends - native.maximum(starts, -counted))
        beyond = (slide.padding, slide.overhang(count, extent))
        is_uniform &= all(native.provably_at_most(each, counted) for each in beyond)
    return math.prod(slide.size for slide in slides) if is_uniform else _outer_product(lengths)


@_for_each_rank("avg_pool{}d")
def _avg_pool(
    rank: int,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
    *,
    out: Meta,
) -> Tensor:
    slides, counts = _pooling_slides(rank, kernel, stride, padding), out.shape[-rank:]
    sums = native.sum(windows(widened(x), slides, counts), _last_axes(rank))
    divide = native.div if native.is_floating(x.dtype) else native.trunc_divide
    return divide(sums, divisor or _divisors(slides, counts, x.shape[-rank:], count_padding))


@_for_each_rank("avg_pool{}d_backward")
def _avg_pool_backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Tensor:
    slides = _pooling_slides(rank, kernel, stride, padding)
    counts, extents = grad.shape[-rank:], x.shape[-rank:]
    shares = widened(grad) / (divisor or _divisors(slides, counts, extents, count_padding))
    planes = native.reshape(shares, [math.prod(x.shape[:-rank]), 1, *counts])
    ones = native.ones([1, 1, *(slide.size for slide in slides)], shares.dtype)
    return native.reshape(spread(planes, ones, slides, extents), x.shape)


def _adaptive_bounds(extent: int, count: int) -> tuple[Tensor, Tensor]:
    """Where each of `count` windows that cover an axis evenly starts and ends."""
    scaled = native.arange(count) * extent
    return scaled // count, (scaled + (extent + count - 1)) // count


def _adaptive_lengths(extents: Sizes, counts: Sizes) -> Tensor:
    bounds = map(_adaptive_bounds, extents, counts)
    return _outer_product([ends - starts for starts, ends in bounds])


def _adaptive_windows(x: Tensor, counts: Sizes) -> Tensor:
    """Makes each last axis two: windows, and places in one. Short ones repeat their last place."""
    first = x.ndim - len(counts)
    for axis, count in zip(range(first, first + 2 * len(counts), 2), counts, strict=True):
        extent = x.shape[axis]
        if extent % count == 0:
            x = native.unflatten(x, axis, [count, extent // count])
            continue
        starts, ends = (with_trailing_axes(each, 1) for each in _adaptive_bounds(extent, count))
        longest = (extent + 2 * count - 2) // count
        x = native.take(x, native.minimum(starts + native.arange(longest), ends - 1), axis)
    return x


@_for_each_rank("adaptive_max_pool{}d")
def _adaptive_max_pool(rank: int, x: Tensor, counts: Sizes, *, out: list[Meta]) -> Sequence[Tensor]:
    if 0 in counts:
        return [native.zeros(each.shape) for each in out]
    positions, beyond = _positions(x.shape[-rank:])
    values, positions = _adaptive_windows(x, counts), _adaptive_windows(positions, counts)
    return _max_and_position(values, positions, beyond, list(range(1 - 2 * rank, 0, 2)))


@_for_each_rank("_adaptive_avg_pool{}d")
def _adaptive_avg_pool(rank: int, x: Tensor, counts: Sizes, *, out: Meta) -> Tensor:
    return native.zeros(out.shape) if 0 in counts else _ADAPTIVE_AVERAGE[rank](x, counts)


@_for_each_rank("_adaptive_avg_pool{}d_backward")
def _adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    """The windows that hold an element are those which pooling back to x's size puts in one."""
    counts, extents = grad.shape[-rank:], x.shape[-rank:]
    if 0 in counts:
        return native.zeros_like(x)
    shares = widened(grad) / _adaptive_lengths(extents, counts)
    return _ADAPTIVE_AVERAGE[rank](shares, extents) * _adaptive_lengths(counts, extents)

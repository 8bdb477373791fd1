"""The gradients of `grid_sample`, and its result in 3-D.

Each point reads a few taps. The tensors here are [samples, taps, points], or have the channels
before the taps.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from frit import _native as native
from frit._native import DType, ScatterReduce, Tensor
from frit.torch.lowerings.operands import converted, positions, wanted, widened
from frit.torch.registry import Meta, aten, lowering

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
#: The slope of Keys' cubic filter at a distance of 1.
_SLOPE = -0.75


class _Taps(NamedTuple):
    #: In the flattened image. That of a tap outside is still a valid one.
    pixel: Tensor
    is_inside: Tensor
    weight: Tensor


class _Sampler(NamedTuple):
    extents: Sequence[int]
    mode: int
    padding: int
    aligns: bool

    def taps(self, grid: Tensor) -> _Taps:
        points = native.flatten(widened(grid), 1, -2)
        taps = None
        for extent, at in zip(self.extents, native.unbind(points, -1)[::-1], strict=True):
            own = self._along(native.unsqueeze(at, 1), extent)
            if taps is not None:
                outer = _Taps(*(native.unsqueeze(each, 2) for each in taps))
                inner = _Taps(*(native.unsqueeze(each, 1) for each in own))
                pairs = (
                    outer.pixel * extent + inner.pixel,
                    outer.is_inside & inner.is_inside,
                    outer.weight * inner.weight,
                )
                own = _Taps(*(native.flatten(each, 1, 2) for each in pairs))
            taps = own
        assert taps is not None
        return taps

    def _along(self, points: Tensor, extent: int) -> _Taps:
        size = converted(extent, points.dtype)
        at = (points + 1) * ((size - 1) / 2) if self.aligns else (points + 1) * (size / 2) - 0.5
        if self.mode == _NEAREST:
            pixel, weight = native.round(self._padded(at, size)), native.ones(at.shape, at.dtype)
        elif self.mode == _LINEAR:
            at, step = self._padded(at, size), positions([2, 1], 0).to(at.dtype)
            share = at - native.floor(at)
            pixel, weight = native.floor(at) + step, native.where(step > 0, share, 1 - share)
        else:
            step = positions([4, 1], 0).to(at.dtype) - 1
            pixel = self._padded(native.floor(at) + step, size)
            weight = _cubic(at - native.floor(at), step)
        is_inside = (pixel >= 0) & (pixel < size)
        return _Taps(native.where(is_inside, pixel, 0).to(DType.Int32), is_inside, weight)

    def _padded(self, at: Tensor, size: Tensor) -> Tensor:
        """The position whose value the padding repeats. On the border it has no gradient."""
        if self.padding == _ZEROS:
            return at
        if self.padding == _REFLECTION:
            edge, period = (0.0, (size - 1) * 2) if self.aligns else (-0.5, size * 2)
            period = native.maximum(period, 1)
            distance = native.abs(at - edge)
            within = distance - native.trunc(distance / period) * period
            at = native.minimum(within, period - within) + edge
        return native.where(at > 0, native.where(at < size - 1, at, size - 1), 0)


def _cubic(share: Tensor, step: Tensor) -> Tensor:
    distance = native.where(step > 0, step - share, share - step)
    near = (distance * (_SLOPE + 2) - (_SLOPE + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * _SLOPE
    return native.where((step < 0) | (step > 1), far, near)


def _pixels(x: Tensor, taps: _Taps) -> Tensor:
    pixel = native.unsqueeze(taps.pixel, 1)
    samples, channels = (positions([*x.shape[:2], 1, 1], axis) for axis in (0, 1))
    return widened(native.index(native.flatten(x, 2), [samples, channels, pixel]))


def _spread(grad: Tensor, taps: _Taps, pixels: int) -> Tensor:
    """With the channels last, a tap adds whole vectors. The gradient is transposed only once."""
    grad = native.contiguous(native.permute(grad, [0, 3, 2, 1]))
    pixel, is_inside, weight = (native.unsqueeze(native.transpose(x, 1, 2), 3) for x in taps)
    terms = native.where(is_inside, grad * weight, 0)
    pixel, terms = (native.flatten(native.expand(x, terms.shape), 1, 2) for x in (pixel, terms))
    zeros = native.zeros([grad.shape[0], pixels, grad.shape[3]], grad.dtype)
    return native.transpose(native.scatter_reduce(zeros, 1, pixel, terms, ScatterReduce.Sum), 1, 2)


@lowering(aten.grid_sampler_3d.default)
def _sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, *, out: Meta) -> Tensor:
    taps = _Sampler(x.shape[2:], mode, padding, aligns).taps(grid)
    terms = _pixels(x, taps) * native.unsqueeze(taps.weight, 1)
    terms = native.where(native.unsqueeze(taps.is_inside, 1), terms, 0)
    return native.reshape(native.sum(terms, 2), out.shape)


@lowering(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
def _sample_backward(
    grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, mask: list[bool]
) -> list[Tensor | None]:
    sampler = _Sampler(x.shape[2:], mode, padding, aligns)
    taps = sampler.taps(grid)
    grad = native.unsqueeze(native.flatten(widened(grad), 2), 2)
    of_x = native.reshape(_spread(grad, taps, math.prod(x.shape[2:])), x.shape)
    of_weights = native.where(taps.is_inside, native.sum(grad * _pixels(x, taps), 1), 0)
    (of_grid,) = native.vjp(lambda grid: sampler.taps(grid).weight, [widened(grid)], of_weights)
    if x.ndim == 5:  # Eager skips a point outside, even at infinity. In 2-D that one gives NaN.
        is_read = native.reshape(native.any(taps.is_inside, 1), [*grid.shape[:-1], 1])
        of_grid = native.where(is_read, of_grid, 0)
    return wanted([mask[0], True], [of_x, of_grid])

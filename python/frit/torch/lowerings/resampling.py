"""Antialiased resizing, one axis at a time. PyTorch decomposes the other kinds."""

import math
from collections.abc import Callable, Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.layer import with_trailing_axes
from frit.torch.lowerings.operands import converted, widened
from frit.torch.registry import Unsupported, aten, lowering

Sizes = Sequence[int]
Filter = Callable[[Tensor], Tensor]


def _triangle(distance: Tensor) -> Tensor:
    return native.maximum(1 - distance, 0)


def _cubic(distance: Tensor) -> Tensor:
    """Keys' filter with a = -0.5, as in Pillow."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((distance - 5) * distance + 8) * distance * -0.5 + 2
    return native.where(distance < 1, near, native.where(distance < 2, far, 0))


def _step(extent: int, count: int, align_corners: bool, scale: float | None) -> float:
    """How far apart the results lie in the input."""
    if align_corners:
        return (extent - 1) / (count - 1) if count > 1 else 0
    return 1 / scale if scale else extent / count


def _register(name: str, weigh: Filter, radius: int) -> None:
    def taps(extent: int, count: int, step: float, dtype: DType) -> tuple[Tensor, Tensor]:
        """Each result's sources and weights. Short windows repeat a source, with no weight."""
        stretch = max(step, 1.0)
        reach = radius * stretch
        centres = (native.arange(count).to(dtype) + 0.5) * converted(step, dtype)
        centres = with_trailing_axes(centres, 1)
        starts = native.maximum((centres - reach + 0.5).to(DType.Int64), 0)
        ends = native.minimum((centres + reach + 0.5).to(DType.Int64), extent)
        sources = starts + native.arange(2 * math.ceil(reach) + 1)
        weights = weigh(native.abs((sources.to(dtype) - centres + 0.5) / stretch))
        weights = native.where(sources < ends, weights, 0)
        total = native.sum(weights, -1, keepdims=True)
        return native.minimum(sources, ends - 1), weights / native.where(
            native.eq(total, 0), 1, total
        )

    @lowering(getattr(aten, name).default)
    def forward(x: Tensor, counts: Sizes, align_corners: bool, *scales: float | None) -> Tensor:
        if not native.is_floating(x.dtype):
            raise Unsupported("PyTorch resizes bytes in fixed-point arithmetic")
        x = widened(x)
        for axis in (3, 2):
            extent, count = x.shape[axis], counts[axis - 2]
            if extent != count:
                step = _step(extent, count, align_corners, scales[axis - 2])
                sources, weights = taps(extent, count, step, x.dtype)
                terms = native.take(x, sources, axis) * with_trailing_axes(weights, 3 - axis)
                x = native.sum(terms, axis + 1)
        return x

    @lowering(getattr(aten, f"{name}_backward").default)
    def backward(
        grad: Tensor, counts: Sizes, shape: Sizes, align_corners: bool, *scales: float | None
    ) -> Tensor:
        grad = widened(grad)
        for axis in (2, 3):
            extent, count = shape[axis], counts[axis - 2]
            step = _step(extent, count, align_corners, scales[axis - 2])
            sources, weights = taps(extent, count, step, grad.dtype)
            shares = native.unsqueeze(grad, axis + 1) * with_trailing_axes(weights, 3 - axis)
            zeros = native.zeros([*shape[: axis + 1], *grad.shape[axis + 1 :]], grad.dtype)
            shares = native.flatten(shares, axis, axis + 1)
            grad = native.index_add(zeros, axis, native.flatten(sources), shares)
        return grad


_register("_upsample_bilinear2d_aa", _triangle, 1)
_register("_upsample_bicubic2d_aa", _cubic, 2)

"""`grid_sample` in 2-D, and antialiased resizing. PyTorch decomposes the other kinds."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import gradient_of
from frit.torch.registry import Unsupported, aten, lowering

Sizes = Sequence[int]

_MODES = "bilinear", "nearest", "bicubic"
_PADDINGS = "zeros", "border", "reflection"


@lowering(aten.grid_sampler_2d.default)
def _grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    return native.grid_sample(x, grid, _MODES[mode], _PADDINGS[padding], aligns)


def _register(mode: str) -> None:
    @lowering(getattr(aten, f"_upsample_{mode}2d_aa").default)
    def forward(x: Tensor, counts: Sizes, aligns: bool, *scales: float | None) -> Tensor:
        if not native.is_floating(x.dtype):
            raise Unsupported("PyTorch resizes bytes in fixed-point arithmetic")
        return native.interpolate(x, counts, [each or 0 for each in scales], mode, aligns, True)

    @lowering(getattr(aten, f"_upsample_{mode}2d_aa_backward").default)
    def backward(
        grad: Tensor, counts: Sizes, shape: Sizes, aligns: bool, *scales: float | None
    ) -> Tensor:
        # Unlike eager's op, its gradient scales an axis that keeps its size. One more result,
        # with no gradient, keeps that axis from being copied.
        extras = [
            int(bool(scale) and not aligns and count == extent)
            for scale, count, extent in zip(scales, counts, shape[2:], strict=True)
        ]
        grad = native.pad(grad, [(0, extra) for extra in (0, 0, *extras)])
        return gradient_of(lambda x: forward(x, grad.shape[2:], aligns, *scales), shape, grad)


_register("bilinear")
_register("bicubic")

"""Linear interpolation as eager computes it, and nearest without indices where it can be.

PyTorch traces the first as `a + (b - a) * w`, which is NaN beside an infinity and may overflow.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from frit.torch import internals


def interpolate(
    call: Callable[..., Tensor],
    input: Tensor,
    size: Any = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """PyTorch's own trace still checks the arguments, and gives the shape and the layout."""
    settings = (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
    traced: Tensor = functional.interpolate(input, *settings)
    if (
        mode.startswith("nearest")
        and (repeated := _repeated(input, traced, scale_factor)) is not None
    ):
        return repeated.contiguous(memory_format=internals.suggest_memory_format(traced))
    if not mode.endswith("linear") or antialias or not traced.is_floating_point():
        return traced
    scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * input.ndim
    x = input.to(torch.promote_types(traced.dtype, torch.float32))
    for axis in reversed(range(2, input.ndim)):
        scale = None if recompute_scale_factor else scales[axis - 2]
        x = _resized(x, axis, traced.shape[axis], scale, bool(align_corners))
    return x.to(traced.dtype).contiguous(memory_format=internals.suggest_memory_format(traced))


def upsample_bilinear(
    call: Any, input: Tensor, size: Any = None, scale_factor: Any = None
) -> Tensor:
    return interpolate(call, input, size, scale_factor, "bilinear", align_corners=True)


def _repeated(x: Tensor, traced: Tensor, scale_factor: Any) -> Tensor | None:
    """Positions are floats, so only a power of two is sure to repeat each pixel equally."""
    scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * x.ndim
    for axis, scale in zip(range(2, x.ndim), scales, strict=False):
        before, after = x.shape[axis], traced.shape[axis]
        factor = internals.hint_of(after) // max(internals.hint_of(before), 1)
        is_exact = factor in (2, 4, 8) and statically_known_true(after == before * factor)
        if not is_exact or not (scale is None or statically_known_true(scale == factor)):
            return None
        x = x.repeat_interleave(factor, axis)
    return x


def _resized(x: Tensor, axis: int, count: int, scale: float | None, aligns: bool) -> Tensor:
    def number(value: float) -> Tensor:
        return torch.full((), value, dtype=x.dtype, device=x.device)

    extent = x.shape[axis]
    if aligns:
        step = number(extent - 1) / number(count - 1).clamp(min=1)
    else:
        step = number(1 / scale) if scale else number(extent) / number(count)
    counted = torch.arange(count, dtype=x.dtype, device=x.device)
    position = counted * step if aligns else ((counted + 0.5) * step - 0.5).clamp(min=0)
    # An axis that keeps its size is copied, whatever its scale.
    is_same = torch.full((), count - extent, device=x.device) == 0
    position = torch.where(is_same, counted, position)
    low = position.long().clamp(0, extent - 1)
    high = (low + ~is_same).clamp(0, extent - 1)
    share = (position - low).clamp(0, 1).reshape([count] + [1] * (x.ndim - 1 - axis))
    return x.index_select(axis, low) * (1 - share) + x.index_select(axis, high) * share

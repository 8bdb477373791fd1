"""Max pooling over windows whose starts are spaced by a fraction, from a given random phase."""

import itertools
import math
from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, positions, wide_dtype
from frit.torch.registry import Unsupported, aten, lowering

#: The comparisons of a window are unrolled.
_LARGEST_WINDOW = 64


def _starts(phase: Tensor, room: int, steps: Tensor, count: int) -> Tensor:
    """The last window ends with the axis. The others are rounded as in eager."""
    spacing = converted(room, phase.dtype) / converted(native.larger(count - 1, 1), phase.dtype)
    start, origin = ((at * spacing).to(DType.Int64) for at in (steps + phase, phase))
    return native.where(
        steps < converted(count - 1, DType.Int64), start - origin, converted(room, DType.Int64)
    )


@lowering(aten.fractional_max_pool2d.default, aten.fractional_max_pool3d.default)
def fractional_max_pool(
    x: Tensor, window: Sequence[int], counts: Sequence[int], phases: Tensor
) -> tuple[Tensor, Tensor]:
    rank = len(window)
    leading, extents = x.shape[:-rank], x.shape[-rank:]
    if wide_dtype(x.dtype) != x.dtype or not 0 < math.prod(window) <= _LARGEST_WINDOW:
        raise Unsupported("its window is large, or its positions are rounded to 16 bits")
    if any(n + size - 1 > extent for n, size, extent in zip(counts, window, extents, strict=True)):
        raise Unsupported("its windows do not fit")
    phases = native.narrow(phases, 0, 0, math.prod(leading[:-1]))
    by_axis = native.unbind(native.reshape(phases, [*leading, *[1] * rank, rank]), -1)
    strides = [math.prod(extents[axis + 1 :]) for axis in range(rank)]
    corner = converted(0, DType.Int64)
    for axis, phase in enumerate(by_axis[::-1] if rank == 2 else by_axis):
        room, steps = extents[axis] - window[axis], positions(counts, axis)
        corner += _starts(phase, room, steps, counts[axis]) * converted(strides[axis], DType.Int64)
    planes, corner = native.flatten(x, -rank), native.flatten(corner, -rank)
    best, winner = converted(-math.inf, x.dtype), corner
    for offsets in itertools.product(*map(range, window)):
        at = corner + converted(
            sum(map(math.prod, zip(offsets, strides, strict=True))), DType.Int64
        )
        value = native.gather(planes, -1, at)
        wins = (value > best) | native.isnan(value)
        best, winner = native.where(wins, value, best), native.where(wins, at, winner)
    return native.reshape(best, [*leading, *counts]), native.reshape(winner, [*leading, *counts])


@lowering(aten.fractional_max_pool2d_backward.default, aten.fractional_max_pool3d_backward.default)
def fractional_max_pool_backward(
    grad: Tensor, x: Tensor, window: Sequence[int], counts: Sequence[int], winners: Tensor
) -> Tensor:
    return native.max_pool_backward(grad, x, len(window), winners)

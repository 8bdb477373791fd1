"""`grid_sample` in 2-D. A sample outside the image reads zero, whatever the image holds."""

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, positions, widened
from frit.torch.registry import Meta, aten, lowering

_BILINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2
_CUBIC = -0.75


def _padded(at: Tensor, size: Tensor, padding: int, aligns: bool) -> Tensor:
    """The position whose value the padding repeats at this one. NaN then counts as 0."""
    if padding == _REFLECTION:
        edge, period = (0, (size - 1) * 2) if aligns else (-0.5, size * 2)
        distance = native.abs(at - edge)
        within = distance - native.trunc(distance / period) * period
        at = native.minimum(within, period - within) + edge
    return at if padding == _ZEROS else native.where(at > 0, native.minimum(at, size - 1), 0)


def _cubic_weight(distance: Tensor, is_near: bool) -> Tensor:
    if is_near:
        return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1
    return ((distance * _CUBIC - 5 * _CUBIC) * distance + 8 * _CUBIC) * distance - 4 * _CUBIC


def _taps(
    grid: Tensor, extent: int, mode: int, padding: int, aligns: bool
) -> list[tuple[Tensor, Tensor, Tensor | int]]:
    """For each pixel that a sample reads along one axis: an index, if it is inside, a weight."""
    size = converted(extent, grid.dtype)
    at = (grid + 1) * ((size - 1) / 2) if aligns else (grid + 1) * (size / 2) - 0.5
    pixels: list[tuple[Tensor, Tensor | int]]
    if mode == _NEAREST:
        pixels = [(native.round(_padded(at, size, padding, aligns)), 1)]
    elif mode == _BILINEAR:
        at = _padded(at, size, padding, aligns)
        low = native.floor(at)
        pixels = [(low, 1 - (at - low)), (low + 1, at - low)]
    else:
        low = native.floor(at)
        pixels = [
            (
                _padded(low + step, size, padding, aligns),
                _cubic_weight(native.abs(at - low - step), is_near=step in (0, 1)),
            )
            for step in range(-1, 3)
        ]
    return [
        (native.clamp(pixel.to(DType.Int64), 0, extent - 1), (pixel >= 0) & (pixel < size), weight)
        for pixel, weight in pixels
    ]


@lowering(aten.grid_sampler_2d.default)
def _grid_sample(
    x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, *, out: Meta
) -> Tensor:
    grid = native.unsqueeze(widened(grid), 1)
    columns, rows = (
        _taps(native.select(grid, -1, n), x.shape[-1 - n], mode, padding, aligns) for n in (0, 1)
    )
    planes = [positions(out.shape, axis) for axis in (0, 1)]
    first, *rest = (
        native.where(has_row & has_column, widened(native.index(x, [*planes, row, column])), 0)
        * (row_weight * column_weight)
        for row, has_row, row_weight in rows
        for column, has_column, column_weight in columns
    )
    return sum(rest, first)

"""Distances between the rows of matrices, and their gradients."""

import math

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import widened
from frit.torch.registry import Meta, aten, lowering


def _differences(a: Tensor, b: Tensor) -> Tensor:
    """[..., P, M] and [..., R, M] give [..., P, R, M]."""
    return native.unsqueeze(widened(a), -2) - native.unsqueeze(widened(b), -3)


def _pairs(count: int) -> tuple[Tensor, Tensor]:
    """The rows i < j of each pair, in order. Counted from the end, they fill a triangle."""
    left = native.arange(count * (count - 1) // 2 - 1, -1, -1)
    row = ((native.sqrt((left * 8 + 1).to(DType.Float64)) - 1) / 2).to(DType.Int64)
    return count - 2 - row, count - 1 - (left - row * (row + 1) // 2)


def _slopes(gradient: Tensor, differences: Tensor, p: float, distances: Tensor) -> Tensor:
    """The gradient of each difference, which is 0 where the norm has no derivative."""
    gradient, distances = native.unsqueeze(gradient, -1), native.unsqueeze(distances, -1)
    signed, sizes = native.sign(differences) * gradient, native.abs(differences)
    if p == 0:
        return native.zeros_like(signed)
    if p == math.inf:
        return native.where(native.eq(sizes, distances), signed, 0)
    return native.where(native.eq(sizes, 0), 0, signed * (sizes / distances) ** (p - 1))


def _lengths(differences: Tensor, p: float, out: Meta) -> Tensor:
    if 0 in differences.shape:
        return native.zeros(out.shape, out.dtype)
    return native.vector_norm(differences, p, -1)


@lowering(aten._cdist_forward.default)
def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None, *, out: Meta) -> Tensor:
    return _lengths(_differences(a, b), p, out)


@lowering(aten._cdist_backward.default)
def cdist_backward(gradient: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    return native.sum(_slopes(gradient, _differences(a, b), p, distances), -2)


@lowering(aten._pdist_forward.default)
def pdist(x: Tensor, p: float, *, out: Meta) -> Tensor:
    first, second = (native.index_select(x, 0, rows) for rows in _pairs(x.shape[0]))
    return _lengths(first - second, p, out)


@lowering(aten._pdist_backward.default)
def pdist_backward(gradient: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    first, second = _pairs(x.shape[0])
    differences = native.index_select(x, 0, first) - native.index_select(x, 0, second)
    slopes = _slopes(gradient, differences, p, distances)
    total = native.index_add(native.zeros_like(x), 0, first, slopes)
    return native.index_add(total, 0, second, -slopes)

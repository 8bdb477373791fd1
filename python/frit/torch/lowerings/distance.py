"""Distances between the rows of matrices, and their gradients."""

import math
from typing import Any

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import is_empty
from frit.torch.registry import Meta, aten, lowering, prefer_pytorch

lowering(aten._cdist_forward.default)(lambda a, b, p, compute_mode: native.cdist(a, b, p))


@lowering(aten._cdist_backward.default)
def _cdist_backward(grad: Tensor, *args: Any, out: Meta) -> Tensor:
    """With no distances, PyTorch does not broadcast the gradient to their batch."""
    return native.zeros(out.shape) if is_empty(grad.shape) else native.cdist_backward(grad, *args)


def _leave_simple_norms(pairs: int, p: float, out: Meta) -> None:
    """frit works out the rows of each pair from its position, which only a `pow` outweighs."""
    if p in (1, 2, math.inf):
        prefer_pytorch(out, "PyTorch's loop over the pairs", pairs)


@lowering(aten._pdist_forward.default)
def _pdist(x: Tensor, p: float, *, out: Meta) -> Tensor:
    _leave_simple_norms(out.shape[0], p, out)
    return native.pdist(x, p)


@lowering(aten._pdist_backward.default)
def _pdist_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor, *, out: Meta) -> Tensor:
    _leave_simple_norms(grad.shape[0], p, out)
    return native.pdist_backward(grad, x, p, distances)

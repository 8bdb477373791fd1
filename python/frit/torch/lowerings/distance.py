"""Distances between the rows of matrices, and their gradients."""

from typing import Any

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import is_empty
from frit.torch.registry import Meta, aten, lowering

lowering(aten._cdist_forward.default)(lambda a, b, p, compute_mode: native.cdist(a, b, p))
lowering(aten._pdist_forward.default)(lambda *args: native.pdist(*args))
lowering(aten._pdist_backward.default)(lambda *args: native.pdist_backward(*args))


@lowering(aten._cdist_backward.default)
def _cdist_backward(grad: Tensor, *args: Any, out: Meta) -> Tensor:
    """With no distances, PyTorch does not broadcast the gradient to their batch."""
    return native.zeros(out.shape) if is_empty(grad.shape) else native.cdist_backward(grad, *args)

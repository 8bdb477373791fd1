"""Distances between the rows of matrices, and their gradients."""

from frit import _native as native
from frit.torch.registry import aten, lowering

lowering(aten._cdist_forward.default)(lambda a, b, p, compute_mode: native.cdist(a, b, p))
lowering(aten._cdist_backward.default)(lambda *args: native.cdist_backward(*args))
lowering(aten._pdist_forward.default)(lambda *args: native.pdist(*args))
lowering(aten._pdist_backward.default)(lambda *args: native.pdist_backward(*args))

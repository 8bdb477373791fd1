"""The losses for which PyTorch's own rules leave out checks, or are slow."""

from frit import _native as native
from frit._native import DType, Reduction, Tensor
from frit.torch.lowerings.operands import converted, positions, widened
from frit.torch.registry import aten, lowering


@lowering(aten.binary_cross_entropy.default)
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return native.binary_cross_entropy(
        x, native.reshape(target, x.shape), weight, Reduction(reduction)
    )


@lowering(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def _nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    """A select, which fuses with the gradient of a softmax. PyTorch's rule scatters into zeros."""
    if x.ndim == 1:
        axis, target = 0, native.select(native.flatten(target), 0, 0)
    else:
        axis, target = 1, native.unsqueeze(target, 1)
    share = -widened(grad)
    if Reduction(reduction) == Reduction.Mean:
        share = share / widened(total_weight)
    elif Reduction(reduction) == Reduction.Nothing:
        share = native.reshape(share, target.shape)
    classes, target = positions(x.shape, axis), target.to(DType.Int64)
    if weight is not None:
        share = share * native.reshape(widened(weight), classes.shape)
    counted = native.where(native.eq(target, converted(ignored, DType.Int64)), -1, target)
    return native.where(native.eq(classes, counted), share.to(x.dtype), 0)

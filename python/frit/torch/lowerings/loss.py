"""The losses whose checks PyTorch's own rules leave out."""

from frit import _native as native
from frit._native import Reduction, Tensor
from frit.torch.registry import aten, lowering


@lowering(aten.binary_cross_entropy.default)
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return native.binary_cross_entropy(
        x, native.reshape(target, x.shape), weight, Reduction(reduction)
    )

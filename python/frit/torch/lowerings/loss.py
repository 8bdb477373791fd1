"""The losses whose checks PyTorch's own rules leave out."""

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import widened
from frit.torch.registry import aten, lowering

_LEAST_LOG = -100
_MEAN, _SUM = 1, 2


def _probabilities(x: Tensor, role: str) -> Tensor:
    message = f"binary_cross_entropy: each {role} must be from 0 to 1"
    return native.checked(widened(x), (x >= 0) & (x <= 1), message)


@lowering(aten.binary_cross_entropy.default)
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    x, target = (
        _probabilities(x, "input"),
        _probabilities(native.reshape(target, x.shape), "target"),
    )
    of_no, of_yes = (native.maximum(each, _LEAST_LOG) for each in (native.log1p(-x), native.log(x)))
    loss = (target - 1) * of_no - target * of_yes
    loss = loss if weight is None else loss * weight
    return (
        native.mean(loss) if reduction == _MEAN else native.sum(loss) if reduction == _SUM else loss
    )

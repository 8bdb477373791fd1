"""Ops on each element."""

from frit import _native as native
from frit._native import Tensor
from frit.registry import aten, lowering

for _name in ("neg", "exp", "sin", "cos", "tanh", "relu", "sigmoid"):
    lowering(getattr(aten, _name).default)(lambda x, op=getattr(native, _name): op(x))


@lowering(aten.add.Tensor)
def _add(a: Tensor, b: Tensor | float, *, alpha: float) -> Tensor:
    return a + (b if alpha == 1 else b * alpha)


@lowering(aten.mul.Tensor)
def _mul(a: Tensor, b: Tensor | float) -> Tensor:
    return a * b

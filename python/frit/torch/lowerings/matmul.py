"""Matrix products. A bias and a scale are applied before 16-bit results are rounded."""

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import widened
from frit.torch.registry import aten, lowering


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * (factor if native.is_floating(x.dtype) else int(factor))


def _add_product(bias: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """As in BLAS, a factor of zero leaves its term out, even where that holds NaN."""
    total = native.zeros_like(product) if alpha == 0 else _scaled(product, alpha)
    if beta != 0:
        total = total + _scaled(widened(bias), beta)
    return total


@lowering(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, aten.vdot.default)
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return native.matmul(a, b)


@lowering(aten._int_mm.default)
def _int_mm(a: Tensor, b: Tensor) -> Tensor:
    return native.matmul(a.to(native.DType.Int32), b.to(native.DType.Int32))


@lowering(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> Tensor:
    return _add_product(bias, native.matmul(widened(a), widened(b)), beta, alpha)


@lowering(aten.addbmm.default)
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> Tensor:
    return _add_product(bias, native.einsum("bmk,bkn->mn", [widened(a), widened(b)]), beta, alpha)

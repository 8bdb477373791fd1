"""Ops on lists of tensors, which optimizers use. They are the plain ops, and fuse as those do."""

from collections.abc import Callable, Sequence
from typing import Any

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import Number, Operand, converted, widened
from frit.torch.registry import Meta, aten, lower, lowering

Function = Callable[..., Tensor]

_ONE_OVERLOAD = """
    abs acos asin atan ceil clone copy cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p
    log2 max mm neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc
"""
# The lowering of each of these takes a number wherever it takes a tensor.
_PLAIN_OPS = {name: getattr(aten, name).default for name in _ONE_OVERLOAD.split()} | {
    "add": aten.add.Tensor,
    "sub": aten.sub.Tensor,
    "mul": aten.mul.Tensor,
    "div": aten.div.Tensor,
    "pow": aten.pow.Tensor_Tensor,
    "lerp": aten.lerp.Tensor,
    "maximum": aten.maximum.default,
    "minimum": aten.minimum.default,
    "clamp_min": aten.maximum.default,
    "clamp_max": aten.minimum.default,
}


def _apply(function: Function, args: Sequence[Any], out: list[Meta]) -> list[Tensor]:
    """Calls the function at each place of the lists. What is not a list is used at all places."""
    columns = [arg if isinstance(arg, list) else [arg] * len(out) for arg in args]
    return [function(*row) for row in zip(out, *columns, strict=True)]


def _overloads(name: str) -> list[Any]:
    """No overload where this version of PyTorch lacks the op."""
    packet = getattr(aten, f"_foreach_{name}", None)
    names = [] if packet is None else packet.overloads()
    return [getattr(packet, each) for each in names if not each.endswith("out")]


def _register_plain(name: str, op: object) -> None:
    @lowering(*_overloads(name))
    def lower_each(*args: Any, alpha: Number = 1, out: list[Meta]) -> list[Tensor]:
        return _apply(
            lambda meta, *row: lower(op, row, {"alpha": alpha}, out=lambda: meta), args, out
        )


def _register_adding(name: str, combine: Function) -> None:
    """x + combine(factor * a, b), where the factors may come as one vector."""

    def add(out: Meta, x: Tensor, a: Tensor, b: Tensor, factor: Operand) -> Tensor:
        x, a, b = (widened(each.to(out.dtype)) for each in (x, a, b))
        return x + combine(converted(factor, x.dtype) * a, b)

    @lowering(*_overloads(name))
    def lower_each(*args: Any, out: list[Meta]) -> list[Tensor]:
        *lists, factors = args
        return _apply(
            add, [*lists, native.unbind(factors) if isinstance(factors, Tensor) else factors], out
        )


for _name, _op in _PLAIN_OPS.items():
    _register_plain(_name, _op)
_register_adding("addcmul", native.mul)
_register_adding("addcdiv", native.div)


@lowering(*_overloads("zero"))
def _zero(tensors: list[Tensor]) -> list[Tensor]:
    return [native.zeros_like(x) for x in tensors]


@lowering(*_overloads("norm"))
def _norm(tensors: list[Tensor], p: float, dtype: DType | None, *, out: list[Meta]) -> list[Tensor]:
    return _apply(lambda meta, x: native.vector_norm(x.to(meta.dtype), p), [tensors], out)


@lowering(*_overloads("powsum"))
def _powsum(
    tensors: list[Tensor], p: float, dtype: DType | None, *, out: list[Meta]
) -> list[Tensor]:
    return _apply(
        lambda meta, x: native.sum(native.abs(widened(x.to(meta.dtype))) ** p), [tensors], out
    )

"""Ops on each element. frit promotes dtypes as PyTorch does, so most differ only in name."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.internals import fma
from frit.torch.lowerings.operands import (
    Number,
    Operand,
    comparable,
    converted,
    is_always,
    varies,
    wide_dtype,
    widened,
    wrapped,
)
from frit.torch.registry import Meta, aten, lowering, prims
from frit.torch.shapes.meta import torch_dtype

Function = Callable[..., Tensor]

# These have the same name and arguments in ATen and in frit.
_UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf erfc exp exp2 expm1 floor
    frac isinf isnan leaky_relu lgamma log log10 log1p log2 logical_not neg reciprocal relu round
    rsqrt sigmoid sign signbit sin sinh softplus sqrt tan tanh trunc
"""
_BINARY = """
    atan2 fmax fmin hypot logaddexp logical_and logical_or logical_xor maximum minimum nextafter
"""
_OVERLOADED = {
    "bitwise_and": "Tensor Scalar Scalar_Tensor",
    "bitwise_or": "Tensor Scalar Scalar_Tensor",
    "bitwise_xor": "Tensor Scalar Scalar_Tensor",
    "copysign": "Tensor Scalar",
    "floor_divide": "default Scalar",
    "fmod": "Tensor Scalar",
    "lerp": "Tensor Scalar",
    "mul": "Tensor Scalar",
    "pow": "Tensor_Tensor Scalar",
    "remainder": "Tensor Scalar Scalar_Tensor",
}
_RENAMED: list[tuple[Function, str, str]] = [
    (native.sign, "sgn", "default"),
    (native.left_shift, "bitwise_left_shift", "Tensor Tensor_Scalar Scalar_Tensor"),
    (native.right_shift, "bitwise_right_shift", "Tensor Tensor_Scalar Scalar_Tensor"),
    (native.left_shift, "__lshift__", "Tensor Scalar"),
    (native.right_shift, "__rshift__", "Tensor Scalar"),
]
_MEAN = 1
_COMPARISONS = "eq ne lt le gt ge"
_QUOTIENTS: dict[str | None, Function] = {
    None: native.div,
    "floor": native.floor_divide,
    "trunc": native.trunc_divide,
}
_SCALING = (native.mul, native.div, native.floor_divide, native.trunc_divide)


def _rounded(x: Operand, dtype: DType) -> Operand:
    if isinstance(x, Tensor) or varies(x):
        return converted(x, dtype)
    return torch.tensor(x, dtype=torch.float64, device="cpu").to(torch_dtype(dtype)).item()


def _in_16_bits(function: Function, operands: Sequence[Operand], out: Meta) -> Sequence[Operand]:
    """Eager first rounds operands to the dtype of the result, but for some single numbers.

    Those are an activation's parameters, a factor or a divisor, and on a GPU also a term.
    """
    if out.device.type == "cuda" and function in (*_SCALING, native.add, native.sub):
        return [converted(x, DType.Float32) if isinstance(x, Tensor) else x for x in operands]
    first, *rest = operands
    if function in _SCALING and not (isinstance(rest[0], Tensor) and rest[0].ndim):
        return widened(converted(first, out.dtype)), *rest
    exact = function in (native.leaky_relu, native.softplus, native.lerp)
    return [x if exact and not isinstance(x, Tensor) else _rounded(x, out.dtype) for x in operands]


def _apply(function: Function, *operands: Operand, out: Meta) -> Tensor:
    """Integers become floats of PyTorch's default dtype, which need not be frit's float32."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if wide_dtype(out.dtype) != out.dtype:
        operands = tuple(_in_16_bits(function, operands, out))
    elif native.is_floating(out.dtype) and not any(native.is_floating(x.dtype) for x in tensors):
        operands = tuple(converted(x, out.dtype) if isinstance(x, Tensor) else x for x in operands)
    return function(*(converted(x, wide_dtype(out.dtype)) if varies(x) else x for x in operands))


def _register(function: Function, name: str, overloads: str = "default") -> None:
    @lowering(*(getattr(getattr(aten, name), overload) for overload in overloads.split()))
    def lower(*operands: Operand, out: Meta) -> Tensor:
        return _apply(function, *operands, out=out)


def _register_comparison(function: Function, packet: Any) -> None:
    @lowering(packet.Tensor, packet.Scalar)
    def lower(a: Tensor, b: Operand) -> Tensor:
        return function(*comparable(a, b))


for _name in (_UNARY + _BINARY).split():
    _register(getattr(native, _name), _name)
for _name, _overloads in _OVERLOADED.items():
    _register(getattr(native, _name), _name, _overloads)
for _row in _RENAMED:
    _register(*_row)
for _name in _COMPARISONS.split():
    _register_comparison(getattr(native, _name), getattr(aten, _name))


def _register_scaling(function: Function, packet: Any, swapped: bool = False) -> None:
    """The second operand is multiplied by alpha, which only one overload takes by keyword."""

    def lower(a: Operand, b: Operand, alpha: Number, *, out: Meta) -> Tensor:
        a, b = (b, a) if swapped else (a, b)
        if is_always(alpha, 1):
            return _apply(function, a, b, out=out)
        dtype = wide_dtype(out.dtype) if out.device.type == "cuda" else out.dtype
        a, b, factor = (widened(converted(x, dtype)) for x in (a, b, alpha))
        return function(a, b * factor)

    lowering(packet.Scalar)(lower)
    lowering(packet.Tensor)(lambda a, b, *, alpha, out: lower(a, b, alpha, out=out))


_register_scaling(native.add, aten.add)
_register_scaling(native.sub, aten.sub)
_register_scaling(native.sub, aten.rsub, swapped=True)


@lowering(aten.true_divide.Tensor)
@lowering(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
def div(a: Operand, b: Operand, *, rounding_mode: str | None = None, out: Meta) -> Tensor:
    return _apply(_QUOTIENTS[rounding_mode], a, b, out=out)


@lowering(aten.pow.Tensor_Scalar)
def power(x: Tensor, exponent: Number, *, out: Meta) -> Tensor:
    if x.dtype == DType.BFloat16 and any(is_always(exponent, each) for each in (3, -2)):
        return x * x * x if exponent == 3 else 1 / (x * x)  # Eager rounds the square.
    return _apply(native.pow, x, exponent, out=out)


@lowering(fma)
def multiply_add(a: Operand, b: Operand, c: Operand, *, out: Meta) -> Tensor:
    """Dynamo writes `addcmul_` and its kin with this, in optimizers above all."""
    wide = wide_dtype(out.dtype)
    return converted(a, wide) * converted(b, wide) + converted(c, wide)


@lowering(aten.round.decimals)
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    return native.round(x, decimals)


@lowering(aten.gelu.default)
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return native.gelu(x, approximate)


@lowering(aten.elu.default)
def elu(x: Tensor, alpha: Number = 1, scale: Number = 1, input_scale: Number = 1) -> Tensor:
    return native.elu(x, alpha, scale, input_scale)


# PyTorch's rules for these gradients differ from its kernels at NaN.


@lowering(aten.smooth_l1_loss_backward.default)
def smooth_l1_backward(
    gradient: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    error = widened(x) - widened(target)
    slope = native.where(error <= -beta, -1, native.where(error >= beta, 1, error / beta))
    return slope * widened(gradient) / (x.numel() if reduction == _MEAN else 1)


@lowering(aten.elu_backward.default)
def elu_backward(
    gradient: Tensor, alpha: Number, scale: Number, input_scale: Number, is_result: bool, x: Tensor
) -> Tensor:
    gradient, x, depth = widened(gradient), widened(x), alpha * scale
    slope = x + depth if is_result else native.exp(x * input_scale) * depth
    return native.where(x > 0, gradient * scale, gradient * input_scale * slope)


@lowering(aten.hardswish_backward.default)
def hardswish_backward(gradient: Tensor, x: Tensor) -> Tensor:
    gradient, x = widened(gradient), widened(x)
    return native.where(x <= -3, 0, native.where(x >= 3, gradient, gradient * (x / 3 + 0.5)))


@lowering(aten.hardtanh_backward.default)
def hardtanh_backward(gradient: Tensor, x: Tensor, low: Number, high: Number) -> Tensor:
    x = widened(x)
    return native.where((x > low) & (x < high), gradient, 0)


@lowering(aten.nan_to_num.default)
def nan_to_num(
    x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    return native.nan_to_num(x, 0 if nan is None else nan, posinf, neginf)


@lowering(aten.clamp.default, aten.clamp.Tensor, aten.clamp_min.default, aten.clamp_min.Tensor)
def clamp(
    x: Tensor, low: Operand | None = None, high: Operand | None = None, *, out: Meta
) -> Tensor:
    x = converted(x, out.dtype)
    if native.is_integer(x.dtype) and (varies(low) or varies(high)):
        x = x.to(DType.Int64)
    # A bound beyond the range of an integer dtype, on its own side, holds nothing back.
    if isinstance(low, int) and low < wrapped(low, out.dtype):
        low = None
    if isinstance(high, int) and high > wrapped(high, out.dtype):
        high = None
    for bound, passes in ((low, native.lt), (high, native.gt)):
        if bound is not None:  # Unlike a maximum, a select keeps the sign of a zero at the bound.
            limit = converted(bound, x.dtype)
            beyond = passes(x, limit)
            is_number = isinstance(bound, (int, float)) and not math.isnan(bound)
            x = native.where(beyond if is_number else beyond | native.isnan(limit), limit, x)
    return x


@lowering(aten.clamp_max.default, aten.clamp_max.Tensor)
def clamp_max(x: Tensor, high: Operand, *, out: Meta) -> Tensor:
    return clamp(x, None, high, out=out)


@lowering(aten.hardtanh.default)
def hardtanh(x: Tensor, low: Number = -1, high: Number = 1, *, out: Meta) -> Tensor:
    if not native.is_floating(x.dtype):
        low, high = int(low), int(high)
    return clamp(x, low, high, out=out)


@lowering(aten.where.self)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return native.where(converted(condition, DType.Bool), a, b)


@lowering(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return native.where(mask, converted(value, x.dtype), x)


@lowering(aten.ldexp.Tensor)
def ldexp(x: Tensor, exponent: Tensor, *, out: Meta) -> Tensor:
    return native.ldexp(x.to(out.dtype), exponent)


@lowering(aten.angle.default)
def angle(x: Tensor, *, out: Meta) -> Tensor:
    x = converted(x, out.dtype)
    return native.where(native.isnan(x), x, converted(native.signbit(x), out.dtype) * math.pi)


@lowering(aten._to_copy.default, prims.convert_element_type.default)
def convert(x: Operand, *_: object, out: Meta) -> Tensor:
    return converted(x, out.dtype)


@lowering(aten.copy.default)
def copy(_: None, source: Operand, non_blocking: bool, *, out: Meta) -> Tensor:
    return native.expand(converted(source, out.dtype), out.shape)

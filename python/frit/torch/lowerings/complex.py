"""Ops on complex tensors, which runtime/pairing.py has restated as calls of `on_pairs`.

A rule takes arguments as a lowering does, with a Complex for each complex tensor or number.
Its `out` describes one part of a complex result. PyTorch runs an op that has no rule.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch import internals
from frit.torch.lowerings import complex_math
from frit.torch.lowerings.complex_math import Complex
from frit.torch.lowerings.counted import Counted
from frit.torch.lowerings.operands import converted, is_always, varies
from frit.torch.pairs import Encoding, Held, map_leaves, on_pairs
from frit.torch.registry import Meta, Unsupported, aten, lower, lowering, normalize, prims

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_RULES: dict[object, Callable[..., Any]] = {}

#: Each part of the result is the same op of that part of the operands which `_VALUES` names.
_PARTWISE = """
    constant_pad_nd.default diagonal_scatter.default empty.memory_format empty_like.default
    empty_permuted.default empty_strided.default fill.Scalar fill.Tensor full.default
    full_like.default gather.default index_fill.int_Scalar masked_fill.Scalar masked_fill.Tensor
    new_empty.default new_empty_strided.default new_full.default new_zeros.default
    reflection_pad1d.default reflection_pad2d.default repeat.default replication_pad1d.default
    replication_pad2d.default scalar_tensor.default scatter.src scatter.value scatter_add.default
    sum.default sum.dim_IntList take.default tril.default triu.default where.self zeros.default
    zero.default zeros_like.default _efficientzerotensor.default
"""
#: So it is for these, which can also take both parts at once, as a last axis that they leave alone.
_PAIRWISE = """
    cat.default clone.default cumsum.default flip.default index_copy.default index_put.default
    index_select.default lift_fresh_copy.default neg.default roll.default select_scatter.default
    slice_scatter.default stack.default _unsafe_index_put.default
"""
_VALUES = ("self", "other", "tensors", "src", "source", "value", "values", "fill_value", "s")
_COPIES = (aten._to_copy.default, aten.copy.default, prims.convert_element_type.default)


def _rule(*ops: Any) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _decoded(x: Any) -> Any:
    if isinstance(x, complex):
        return Complex(x.real, x.imag)
    if isinstance(x, torch.dtype):
        return x.to_real()
    if not isinstance(x, Held):
        return x
    memory = -x.memory if x.encoding.is_negated else x.memory
    if not x.encoding.is_complex:
        return memory
    z = Complex.of(memory)
    return z.conj() if x.encoding.is_conjugated else z


@lowering(on_pairs)
def _lower(
    _: Any, op: Any, encoding: Encoding, args: Any, kwargs: Any, *, out: Meta, counted: Counted
) -> Tensor:
    if op not in _RULES:
        raise Unsupported("frit has no lowering for it on complex tensors")
    args, kwargs = normalize(op, *map_leaves(_decoded, (args, kwargs)))
    dtypes = [z.real.dtype for z in args if isinstance(z, Complex) and isinstance(z.real, Tensor)]
    if DType.Float16 in (*dtypes, out.dtype) and op not in _COPIES:
        raise Unsupported("frit only copies tensors of complex32")
    if not (dtypes or encoding.is_complex or op in (*_COPIES, aten.clone.default)):
        raise Unsupported("frit only copies negated views")
    rank = len(out.shape) - encoding.is_complex
    part = dataclasses.replace(out, shape=out.shape[:rank], strides=out.strides[:rank])
    rule = functools.partial(_index, counted=counted) if _RULES[op] is _index else _RULES[op]
    z = _as_complex(rule(*args, **kwargs, out=part), part)
    z = z.conj() if encoding.is_conjugated else z
    memory = native.expand(z.memory() if encoding.is_complex else z.real, out.shape)
    return -memory if encoding.is_negated else memory


def _parts(x: Any) -> Complex:
    if isinstance(x, Complex):
        return x
    return Complex(x, native.zeros_like(x) if isinstance(x, Tensor) else 0)


def _as_complex(x: Any, out: Meta) -> Complex:
    """As in eager, a real operand gets a zero imaginary part, which an infinity turns to NaN."""
    if isinstance(x, Complex) and x.pairs is not None:
        return Complex.of(x.pairs.to(out.dtype))
    return _parts(x).map(lambda part: converted(part, out.dtype))


def _partwise(op: Any, *args: Any, out: Meta, **kwargs: Any) -> Any:
    names = [each.name for each in internals.schema_of(op).arguments]
    if out.dtype == DType.Bool:
        raise Unsupported("it takes complex numbers for truth values")
    split = [_parts(x) if name in _VALUES else x for name, x in zip(names, args, strict=False)]

    def on(part: str) -> Any:
        operands = [getattr(x, part) if isinstance(x, Complex) else x for x in split]
        return lower(op, operands, kwargs, out=lambda: out)

    return Complex(on("real"), on("imag"))


def _with_pairs(part: Meta) -> Meta:
    return dataclasses.replace(part, shape=(*part.shape, 2), strides=(*part.strides, 1))


def _pairwise(op: Any, *args: Any, out: Meta, **kwargs: Any) -> Any:
    """It moves memory in runs, and updates an input in place, as an op on real tensors does."""
    rank = len(out.shape)
    named = dict(zip((each.name for each in internals.schema_of(op).arguments), args, strict=False))
    if not rank or named.get("dims") == [] or not native.is_floating(out.dtype):
        return _partwise(op, *args, out=out, **kwargs)

    def convert(name: str, x: Any) -> Any:
        if name in _VALUES:
            return _as_complex(x, out).memory()
        return x % rank if name in ("dim", "dims") else x

    operands = [map_leaves(functools.partial(convert, name), x) for name, x in named.items()]
    return Complex.of(lower(op, operands, kwargs, out=lambda: _with_pairs(out)))


for _names, _function in ((_PARTWISE, _partwise), (_PAIRWISE, _pairwise)):
    for _op in (functools.reduce(getattr, name.split("."), aten) for name in _names.split()):
        _RULES[_op] = functools.partial(_function, _op)


@_rule(aten._to_copy.default, prims.convert_element_type.default)
def _convert(x: Any, *_: object, out: Meta, **__: object) -> Any:
    return ~complex_math.is_zero(_parts(x)) if out.dtype == DType.Bool else x


@_rule(aten.copy.default)
def _copy(_: object, source: Any, non_blocking: bool, *, out: Meta) -> Any:
    return _convert(source, out=out)


@_rule(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def _ones(*_: object, **__: object) -> int:
    return 1


@_rule(aten.eye.default, aten.eye.m)
def _eye(*_: object, out: Meta, **__: object) -> Any:
    return lower(aten.eye.m, out.shape, {}, out=lambda: out)


@_rule(aten.complex.default)
@lowering(aten.complex.default)
def _complex(real: Tensor, imag: Tensor, *, out: Meta) -> Complex:
    return Complex(real, imag)


@_rule(aten.polar.default)
@lowering(aten.polar.default)
def _polar(length: Tensor, angle: Tensor, *, out: Meta) -> Complex:
    return Complex(length * native.cos(angle), length * native.sin(angle))


@_rule(aten._conj_physical.default)
@lowering(aten._conj_physical.default)
def _conjugate(x: Tensor | Complex, *, out: Meta) -> Tensor | Complex:
    return x.conj() if isinstance(x, Complex) else x


_UNARY: dict[str, Callable[[Complex], Any]] = {
    "abs": complex_math.magnitude,
    "angle": complex_math.angle,
    "cos": complex_math.cos,
    "cosh": complex_math.cosh,
    "exp": complex_math.exp,
    "isinf": complex_math.is_infinite,
    "isnan": lambda z: native.isnan(z.real) | native.isnan(z.imag),
    "log": complex_math.log,
    "log10": lambda z: complex_math.log(z).map(lambda part: part / math.log(10)),
    "log2": lambda z: complex_math.log(z).map(lambda part: part / math.log(2)),
    "logical_not": complex_math.is_zero,
    "reciprocal": complex_math.reciprocal,
    "rsqrt": lambda z: complex_math.reciprocal(complex_math.sqrt(z)),
    "sgn": complex_math.sign,
    "sin": complex_math.sin,
    "sinh": complex_math.sinh,
    "sqrt": complex_math.sqrt,
}


def _unary(function: Callable[[Complex], Any], z: Complex, *, out: Meta) -> Any:
    return function(z)


for _name, _unary_function in _UNARY.items():
    _RULES[getattr(aten, _name).default] = functools.partial(_unary, _unary_function)


@_rule(aten.add.Tensor, aten.add.Scalar)
def _add(a: Any, b: Any, alpha: Any, *, out: Meta) -> Complex:
    """Eager multiplies even by an `alpha` of one."""
    return _as_complex(a, out) + _as_complex(alpha, out) * _as_complex(b, out)


@_rule(aten.sub.Tensor, aten.sub.Scalar)
def _subtract(a: Any, b: Any, alpha: Any, *, out: Meta) -> Complex:
    factor = _as_complex(alpha, out)
    imag = -factor.imag if isinstance(alpha, Complex) else factor.imag
    return _add(a, b, Complex(-factor.real, imag), out=out)


@_rule(aten.rsub.Tensor, aten.rsub.Scalar)
def _subtract_from(a: Any, b: Any, alpha: Any, *, out: Meta) -> Complex:
    return _subtract(b, a, alpha, out=out)


@_rule(aten.mul.Tensor, aten.mul.Scalar)
def _multiply(a: Any, b: Any, *, out: Meta) -> Complex:
    return _as_complex(a, out) * _as_complex(b, out)


@_rule(aten.div.Tensor, aten.div.Scalar, aten.true_divide.Tensor)
def _divide(a: Any, b: Any, *, out: Meta) -> Complex:
    return _as_complex(a, out) / _as_complex(b, out)


#: The exponents that eager does not pass to the C library.
_POWERS: dict[float, Callable[[Complex], Any]] = {
    -2: lambda z: complex_math.reciprocal(z * z),
    -1: complex_math.reciprocal,
    -0.5: _UNARY["rsqrt"],
    0: lambda _: 1,
    0.5: complex_math.sqrt,
    1: lambda z: z,
    2: lambda z: z * z,
    3: lambda z: z * z * z,
}


@_rule(aten.pow.Tensor_Scalar)
def _power(z: Any, exponent: Any, *, out: Meta) -> Any:
    if isinstance(exponent, Complex) or varies(exponent) or exponent not in _POWERS:
        raise Unsupported("frit has only a few small powers of complex numbers")
    return _POWERS[exponent](_as_complex(z, out))


@_rule(aten.eq.Tensor, aten.eq.Scalar)
def _equal(a: Any, b: Any, *, out: Meta) -> Tensor:
    a, b = _parts(a), _parts(b)
    if not all(native.is_floating(x.dtype) for x in (a.real, b.real) if isinstance(x, Tensor)):
        raise Unsupported("it compares integers with complex numbers")
    b = b.map(lambda part: converted(part, a.real.dtype) if varies(part) else part)
    return native.eq(a.real, b.real) & native.eq(a.imag, b.imag)


@_rule(aten.ne.Tensor, aten.ne.Scalar)
def _differ(a: Any, b: Any, *, out: Meta) -> Tensor:
    return ~_equal(a, b, out=out)


@_rule(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(z: Complex, indices: Any, *, out: Meta, counted: Counted) -> Complex:
    requests: Any = {"out": lambda: _with_pairs(out), "counted": lambda: counted}
    return Complex.of(lower(aten.index.Tensor, [z.memory(), indices], {}, **requests))


@_rule(aten.index_add.default)
def _index_add(x: Any, axis: int, indices: Tensor, source: Any, *, alpha: Any, out: Meta) -> Any:
    if isinstance(alpha, Complex) or not is_always(alpha, 1):
        source = _multiply(source, alpha, out=out)
    return _pairwise(aten.index_add.default, x, axis, indices, source, out=out)


@_rule(aten.mean.default, aten.mean.dim)
def _mean(x: Any, axes: Any = None, keep: bool = False, *, dtype: Any, out: Meta) -> Complex:
    """Eager divides the sum by a complex count, so a part that is not finite spoils the other."""
    mean = _partwise(aten.mean.dim, x, axes, keep, out=out)
    return Complex(mean.real + mean.imag * 0, mean.imag - mean.real * 0)


@_rule(aten.linalg_vector_norm.default)
def _norm(z: Any, *args: Any, dtype: Any, out: Meta) -> Any:
    lengths = complex_math.magnitude(_as_complex(z, out))
    return lower(aten.linalg_vector_norm.default, [lengths, *args], {}, out=lambda: out)


@_rule(aten.var.correction)
def _variance(z: Any, axes: Any, *, out: Meta, **options: Any) -> Any:
    parts = _partwise(aten.var.correction, z, axes, out=out, **options)
    return parts.real + parts.imag


@_rule(aten.std.correction)
def _deviation(z: Any, axes: Any, *, out: Meta, **options: Any) -> Tensor:
    return native.sqrt(_variance(z, axes, out=out, **options))


@_rule(aten.prod.default, aten.prod.dim_int)
def _multiply_all(
    z: Any, axis: int | None = None, _: bool = False, *, dtype: Any, out: Meta
) -> Any:
    """Halves are multiplied until one element is left. What an odd count leaves over joins last."""
    if dtype is not None or not z.real.ndim:
        raise Unsupported("it converts its operand, or that has no axis")
    z = z.map(native.flatten) if axis is None else z
    axis, total = axis or 0, _as_complex(1, out)

    def piece(whole: Complex, start: int, length: int) -> Complex:
        return whole.map(lambda part: native.narrow(part, axis, start, length))

    while count := z.real.shape[axis]:
        if count % 2:
            total *= piece(z, count - 1, 1).map(lambda part: native.reshape(part, out.shape))
        z = piece(z, 0, count // 2) * piece(z, count // 2, count // 2)
    return total


@_rule(aten.dot.default)
def _dot(a: Complex, b: Complex, *, out: Meta) -> Complex:
    return (a * b).map(native.sum)


@_rule(aten.mm.default, aten.bmm.default, aten.mv.default)
def _product(a: Complex, b: Complex, *, out: Meta) -> Complex:
    return Complex(a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real)


@_rule(aten.vdot.default)
def _conjugated_dot(a: Complex, b: Complex, *, out: Meta) -> Complex:
    return _dot(a.conj(), b, out=out)


@_rule(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_product(bias: Any, a: Complex, b: Complex, *, beta: Any, alpha: Any, out: Meta) -> Complex:
    """As in BLAS, a factor of zero leaves its term out, and one of one is not applied."""
    total = _as_complex(0, out)
    for term, factor in ((_product(a, b, out=out), _parts(alpha)), (bias, _parts(beta))):
        if factor.imag != 0 or factor.real not in (0, 1):
            total += _multiply(term, factor, out=out)
        elif factor.real == 1:
            total += term
    return total

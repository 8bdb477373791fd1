"""The relatives of the error function and of the gamma function, and Chebyshev's polynomials."""

import math
from collections.abc import Callable
from typing import Any, cast

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import Operand, converted, widened
from frit.torch.lowerings.series import Series, in_float32
from frit.torch.registry import Meta, Unsupported, aten, lowering

# These two offsets make the series shortest.
_ERFCX_SCALE = 3.0
_TAIL_OFFSET = 4.0
#: Hurwitz's sum takes this many terms, and then Euler and Maclaurin's formula, with B(2k) / (2k)!.
_DIRECT_TERMS = 4
_CORRECTIONS = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)
#: Its factorial is the last that float32 holds.
_HIGHEST_ORDER = 34
#: It takes every float32 but 1 to zero or infinity, and its corrections are still finite.
_HIGHEST_POWER = 1e30
#: Up to here, the recurrence for a given degree is faster than the closed form.
_HIGHEST_UNROLLED = 32

_SCALED_ERFC = Series(lambda u: torch.special.erfcx(_ERFCX_SCALE * (1 / u - 1)) / u)
_DIGAMMA_LESS_LOG = Series(lambda u: ((1 / u).digamma() + u.log()) / u)
#: The inverse cosine below 1 and the hyperbolic one above are one smooth function times a root.
_ANGLE_BY_GAP = Series(lambda x: x.acos().where(x < 1, x.acosh()) / (1 - x).abs().sqrt(), 0, 2)
_SINH_BY_ANGLE = Series(lambda square: square.sqrt().sinh() / square.sqrt())


@lowering(aten.special_erfcx.default)
def erfcx(x: Tensor, *, out: Meta) -> Tensor:
    x = in_float32(x, out)
    u = _ERFCX_SCALE / (native.abs(x) + _ERFCX_SCALE)
    right = u * _SCALED_ERFC(u)
    return native.where(x < 0, 2 * native.exp(x * x) - right, right)


def _normal_quantile(least: float) -> Callable[[Tensor, Tensor], Tensor]:
    """For a probability p, it takes 2p - 1 and 4p(1 - p), which is zero or at least `least`."""

    def slope(depth: torch.Tensor) -> Any:
        spread = (_TAIL_OFFSET - depth**2).exp()
        centred = (1 - spread).sqrt()
        return -torch.special.ndtri(spread / (2 + 2 * centred)) / centred / depth

    series = Series(slope, math.sqrt(_TAIL_OFFSET), math.sqrt(_TAIL_OFFSET - math.log(least)))

    def quantile(centred: Tensor, spread: Tensor) -> Tensor:
        depth = native.sqrt(_TAIL_OFFSET - native.log(spread))
        return centred * depth * native.where(native.eq(spread, 0), 1, series(depth))

    return quantile


_NEAR_QUANTILE, _FAR_QUANTILE = _normal_quantile(2.0**-24), _normal_quantile(2.0**-148)


@lowering(aten.erfinv.default)
def erfinv(x: Tensor, *, out: Meta) -> Tensor:
    x = in_float32(x, out)
    return _NEAR_QUANTILE(x, (1 - x) * (1 + x)) * math.sqrt(0.5)


@lowering(aten.special_ndtri.default)
def ndtri(p: Tensor, *, out: Meta) -> Tensor:
    p = in_float32(p, out)
    return _FAR_QUANTILE(2 * p - 1, 4 * p * (1 - p))


def _is_whole(x: Tensor) -> Tensor:
    return native.eq(x, native.floor(x))


def _is_odd(whole: Tensor) -> Tensor:
    return ~_is_whole(whole * 0.5)


@lowering(aten.digamma.default)
def digamma(x: Tensor, *, out: Meta) -> Tensor:
    """From its value at 1 + |x|, by the recurrence or by reflection."""
    x = in_float32(x, out)
    beyond = 1 + native.abs(x)
    cotangent = math.pi / native.tan(math.pi * (x - native.round(x)))
    pole = native.where(x < 0, native.where(_is_whole(x), math.nan, cotangent), 1 / x)
    return native.log(beyond) + _DIGAMMA_LESS_LOG(1 / beyond) / beyond - pole


def _inverse_power(x: Tensor, s: Tensor | int) -> Tensor:
    if isinstance(s, Tensor):
        return native.exp(-s * native.log(x))
    half = _inverse_power(x, s // 2) if s > 1 else native.ones([], x.dtype)
    return half * half * (1 / x) if s % 2 else half * half


def _hurwitz(s: Tensor | int, q: Tensor) -> Tensor:
    """The sum of (q + k) ** -s over k from zero, for a positive q."""
    edge = q + _DIRECT_TERMS
    inverse = 1 / edge
    tail, factor = edge / (s - 1) + 0.5, s * inverse
    for k, correction in enumerate(_CORRECTIONS):
        tail += correction * factor
        factor *= (s + 2 * k + 1) * (s + 2 * k + 2) * (inverse * inverse)
    first = _inverse_power(edge, s)
    total = native.where(native.eq(first, 0), 0, first * tail)
    for k in reversed(range(_DIRECT_TERMS)):
        total += _inverse_power(q + k, s)
    return total


def _zeta(s: Tensor | int, q: Tensor) -> Tensor:
    """Below zero, where s is whole, it sums the terms on each side of zero. Those cancel."""
    fraction = q - native.floor(q)
    sign = native.where(_is_odd(converted(s, q.dtype)), -1, 1)
    negatives = sign * (_hurwitz(s, native.ceil(q) - q) - _hurwitz(s, 1 - q))
    total = _hurwitz(s, native.where(q > 0, q, fraction)) + native.where(q > 0, 0, negatives)
    total = native.where(native.eq(q, math.inf), math.nan, total)  # As in eager.
    return native.where((q <= 0) & _is_whole(q), math.inf, total)


@lowering(aten.special_zeta.default, aten.special_zeta.self_scalar, aten.special_zeta.other_scalar)
def zeta(s: Operand, q: Operand, *, out: Meta) -> Tensor:
    s, q = (in_float32(each, out).to(DType.Float64) for each in (s, q))
    s = native.minimum(s, _HIGHEST_POWER)
    is_complex = (q < 0) & ~_is_whole(q) & ~_is_whole(s)
    return native.where(
        native.eq(s, 1), math.inf, native.where((s < 1) | is_complex, math.nan, _zeta(s, q))
    )


@lowering(aten.polygamma.default)
def polygamma(order: int, x: Tensor, *, out: Meta) -> Tensor:
    if order == 0:
        return digamma(x, out=out)
    if not 0 < order <= _HIGHEST_ORDER:
        raise Unsupported("its order is out of range")
    x = in_float32(x, out)
    if order == 1:  # Eager's poles are finite, since it rounds their angle.
        sine, right = native.sin(math.pi * x), _hurwitz(2, native.where(x < 0.5, 1 - x, x))
        return native.where(x < 0.5, math.pi**2 / (sine * sine) - right, right)
    factor = math.factorial(order) * (1.0 if order % 2 else -1.0)
    return _zeta(order + 1, x.to(DType.Float64)).to(DType.Float32) * factor


def _chebyshev(x: Tensor, degree: Tensor, excess: Tensor) -> Tensor:
    """The polynomial is T(n) + excess * U(n - 1). Those are waves within [-1, 1], and else grow."""
    size, sign = native.abs(x), native.where(x < 0, -1, 1)
    gap = native.sqrt(native.abs(1 - size))
    sine = gap * native.sqrt(1 + size)
    phase = degree * native.where(size < 2, gap * _ANGLE_BY_GAP(size), native.log(size + sine))
    root = native.exp(phase * 0.5)
    rise, fall = root * 0.5 * root, 0.5 / (root * root)
    first = native.where(size < 1, native.cos(phase), rise + fall)
    sinh = native.where(phase < 1, phase * _SINH_BY_ANGLE(phase * phase), rise - fall)
    second = native.where(size < 1, native.sin(phase), sinh) / sine
    second = native.where(native.eq(size, 1), degree, second)
    total = first + native.where(native.eq(excess, 0), 0, sign * excess * second)
    total = native.where(_is_odd(degree), sign * total, total)
    total = native.where(native.eq(degree, 1), x + excess, total)
    return native.where(degree > 0, total, converted(native.eq(degree, 0), x.dtype))


def _register_chebyshev(name: str, slope: int, offset: int) -> None:
    """Each kind has the same recurrence, from 1 and from `(1 + slope) * x + offset`."""
    packet = getattr(aten, name)

    @lowering(packet.default, packet.x_scalar, packet.n_scalar)
    def lower(x: Operand, degree: Operand, *, out: Meta) -> Tensor:
        is_small = isinstance(degree, (int, float)) and 1 <= degree <= _HIGHEST_UNROLLED
        x = converted(x, out.dtype) if is_small else in_float32(x, out)
        x = x + x - 1 if "shifted" in name else x
        excess = x + offset if slope else converted(0, x.dtype)
        if not is_small:
            return _chebyshev(x, native.trunc(in_float32(degree, out)), excess)
        previous, total = converted(1, x.dtype), x + excess
        for _ in range(int(cast(float, degree)) - 1):
            previous, total = total, (x + x) * total - previous
        return total


for _kind, _start in {"t": (0, 0), "u": (1, 0), "v": (1, -1), "w": (1, 1)}.items():
    _register_chebyshev(f"special_chebyshev_polynomial_{_kind}", *_start)
    _register_chebyshev(f"special_shifted_chebyshev_polynomial_{_kind}", *_start)


@lowering(aten.frexp.Tensor)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """A subnormal number is scaled up first, so that its bits tell the exponent."""
    x = widened(x)
    bits, digits, bias = (
        (DType.Int64, 52, 1022) if x.dtype == DType.Float64 else (DType.Int32, 23, 126)
    )
    is_subnormal = native.abs(x) < 2.0**-bias
    word = native.bitcast(native.where(is_subnormal, x * 2.0**digits, x), bits)
    exponent = ((word >> digits) & (2 * bias + 3)) - bias
    mantissa = native.bitcast(word - (exponent << digits), x.dtype)
    exponent = native.where(is_subnormal, exponent - digits, exponent)
    is_plain = native.ne(x, 0) & (native.abs(x) < math.inf)
    return native.where(is_plain, mantissa, x), native.where(is_plain, exponent, 0)

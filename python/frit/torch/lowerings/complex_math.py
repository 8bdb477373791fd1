"""Functions of complex numbers, with eager's answers at infinities, NaN and extreme magnitudes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from frit import _native as native
from frit._native import Tensor
from frit.torch.shapes.meta import torch_dtype


@dataclasses.dataclass(frozen=True, eq=False)
class Complex:
    """The parts are tensors of one dtype, or numbers until an op has converted them."""

    real: Any
    imag: Any
    #: The tensor that has them along its last axis, if they come from one.
    pairs: Tensor | None = None

    @staticmethod
    def of(pairs: Tensor) -> "Complex":
        return Complex(native.select(pairs, -1, 0), native.select(pairs, -1, 1), pairs)

    def map(self, function: Callable[[Any], Any]) -> "Complex":
        return Complex(function(self.real), function(self.imag))

    def memory(self) -> Tensor:
        """Unlike a stack, a select needs no buffers for the parts."""
        if self.pairs is not None:
            return self.pairs
        real, imag = (native.unsqueeze(part, -1) for part in (self.real, self.imag))
        return native.where(native.arange(2) < 1, real, imag)

    def conj(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "Complex") -> "Complex":
        """Smith's method: only the ratio of the smaller part to the larger is squared."""
        c, d = other.real, other.imag
        is_flat = native.abs(c) >= native.abs(d)
        divisor = where(is_flat, other, Complex(d, c))
        top = where(is_flat, self, Complex(self.imag, self.real))
        ratio = divisor.imag / divisor.real
        scale = 1 / (divisor.real + divisor.imag * ratio)
        kept, scaled = top.imag, top.real * ratio
        imag = native.where(is_flat, kept - scaled, scaled - kept)
        quotient = Complex((top.real + top.imag * ratio) * scale, imag * scale)
        return where(is_zero(other), self.map(lambda part: part * math.inf), quotient)


def where(condition: Tensor, a: Complex, b: Complex) -> Complex:
    return Complex(native.where(condition, a.real, b.real), native.where(condition, a.imag, b.imag))


def is_zero(z: Complex) -> Tensor:
    return native.eq(z.real, 0) & native.eq(z.imag, 0)


def is_infinite(z: Complex) -> Tensor:
    return native.isinf(z.real) | native.isinf(z.imag)


def magnitude(z: Complex) -> Tensor:
    """The squares of float32 neither overflow nor underflow in float64."""
    if z.real.dtype == native.DType.Float64:
        return native.hypot(z.real, z.imag)
    wide = z.map(lambda part: part.to(native.DType.Float64))
    length = native.sqrt(wide.real * wide.real + wide.imag * wide.imag).to(z.real.dtype)
    return native.where(is_infinite(z), math.inf, length)


def angle(z: Complex) -> Tensor:
    return native.atan2(z.imag, z.real)


def sign(z: Complex) -> Complex:
    length = magnitude(z)
    return z.map(lambda part: native.where(is_zero(z), 0, part / length))


def reciprocal(z: Complex) -> Complex:
    return Complex(native.ones([], z.real.dtype), native.zeros([], z.real.dtype)) / z


def _grown(z: Complex, exponent: Tensor) -> Complex:
    """Times e ** exponent, in steps, since a small part brings back what would overflow."""
    step = math.floor(math.log(torch.finfo(torch_dtype(exponent.dtype)).max))
    for _ in range(2):
        z = where(exponent > step, z.map(lambda part: part * math.exp(step)), z)
        exponent = native.where(exponent > step, exponent - step, exponent)
    length = native.exp(exponent)
    return z.map(lambda part: part * length)


def exp(z: Complex) -> Complex:
    turn = Complex(native.cos(z.imag), native.sin(z.imag))
    result = _grown(turn, z.real)
    limit = Complex(native.relu(z.real), native.where(z.real < 0, 0, turn.imag))
    result = where(native.isinf(z.real) & native.isnan(turn.real), limit, result)
    return Complex(result.real, native.where(native.eq(z.imag, 0), z.imag, result.imag))


def _hyperbolic(z: Complex, is_odd: bool) -> Complex:
    """Both are e ** |x| times factors of at most one. A zero factor of those beats any NaN."""
    size = native.abs(z.real)
    half_gap = native.expm1(-2 * size) * -0.5
    odd, even = native.copysign(half_gap, z.real), 1 - half_gap
    first, second = (odd, even) if is_odd else (even, odd)
    cosine = native.cos(z.imag)
    result = _grown(Complex(first * cosine, second * native.sin(z.imag)), size)
    real = native.where(native.isinf(size) & native.isnan(cosine), size, result.real)
    imag = native.where(native.eq(z.imag, 0), z.imag if is_odd else 0, result.imag)
    lost = native.eq(size, 0) & native.isnan(cosine)
    return where(lost, Complex(size, imag) if is_odd else Complex(real, size), Complex(real, imag))


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, is_odd=True)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, is_odd=False)


def sin(z: Complex) -> Complex:
    mirrored = sinh(Complex(z.imag, z.real))
    return Complex(mirrored.imag, mirrored.real)


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))


def _larger_and_ratio(z: Complex) -> tuple[Tensor, Tensor]:
    """Of the magnitudes of the parts. Where the ratio is 0 / 0, it is 1."""
    a, b = native.abs(z.real), native.abs(z.imag)
    larger = native.maximum(a, b)
    return larger, native.where(native.eq(a, b), 1, native.minimum(a, b) / larger)


def log(z: Complex) -> Complex:
    larger, ratio = _larger_and_ratio(z)
    length = native.log(larger) + native.log1p(ratio * ratio) * 0.5
    return Complex(native.where(is_infinite(z), math.inf, length), angle(z))


def sqrt(z: Complex) -> Complex:
    """The larger part of the root is found first, and the other by a division."""
    larger, ratio = _larger_and_ratio(z)
    share = native.where(native.abs(z.real) >= native.abs(z.imag), 1, ratio)
    major = native.sqrt(larger) * native.sqrt((share + native.sqrt(1 + ratio * ratio)) * 0.5)
    major = native.where(is_infinite(z), math.inf, major)
    minor = native.where(is_zero(z), 0, native.abs(z.imag) / (2 * major))
    minor = native.where(native.isinf(z.imag), math.inf, minor)
    root = where(z.real < 0, Complex(minor, major), Complex(major, minor))
    return Complex(root.real, native.copysign(root.imag, z.imag))

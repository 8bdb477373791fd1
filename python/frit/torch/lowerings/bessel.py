"""Bessel functions of orders 0 and 1.

Each is a series for its smooth part, times or plus what it has of logarithms, exponentials and
waves. Beyond some edge, the series is in `edge / x`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.series import Series, in_float32
from frit.torch.registry import Meta, aten, lowering

# Where the series are shortest in sum.
_GROWTH_SCALE = 6.0
_DECAY_EDGE = 2.0
_WAVE_EDGE = 4.0


def _reference(name: str, order: int) -> Any:
    return getattr(torch.special, name.format(order))


def _in_squares(function: Callable[[torch.Tensor], torch.Tensor], edge: float) -> Series:
    return Series(lambda square: function(square.sqrt()), 0, edge**2)


def _times_power(y: Tensor, x: Tensor, order: int) -> Tensor:
    return y * x if order else y


class _Modified:
    """I and K, the solutions that grow and that decay."""

    def __init__(self, order: int) -> None:
        scaled_i, i = _reference("i{}e", order), _reference("i{}", order)
        scaled_k = _reference("scaled_modified_bessel_k{}", order)
        self._order, self._log_sign = order, 1 if order else -1

        def growth(u: torch.Tensor) -> Any:
            return scaled_i(_GROWTH_SCALE * (1 / u - 1)) / u.sqrt() / (1 - u) ** order

        def regular(x: torch.Tensor) -> Any:
            return (scaled_k(x) * (-x).exp() - self._log_sign * x.log() * i(x)) * x**order

        self._growth = Series(growth)
        self._near_i = _in_squares(lambda x: i(x) / x**order, _DECAY_EDGE)
        self._near_k = _in_squares(regular, _DECAY_EDGE)
        self._far_k = Series(lambda u: scaled_k(_DECAY_EDGE / u) / u.sqrt())

    def scaled_i(self, x: Tensor) -> Tensor:
        u = _GROWTH_SCALE / (native.abs(x) + _GROWTH_SCALE)
        rest = native.where(native.isinf(x), native.sign(x), x * u / _GROWTH_SCALE)
        return _times_power(native.sqrt(u) * self._growth(u), rest, self._order)

    def i(self, x: Tensor) -> Tensor:
        return native.exp(native.abs(x)) * self.scaled_i(x)

    def k(self, x: Tensor, is_scaled: bool = False) -> Tensor:
        regular = self._near_k(x * x) / x if self._order else self._near_k(x * x)
        i = _times_power(self._near_i(x * x), x, self._order)
        near = native.where(native.eq(x, 0), math.inf, regular + self._log_sign * native.log(x) * i)
        far = native.sqrt(_DECAY_EDGE / x) * self._far_k(_DECAY_EDGE / x)
        if is_scaled:
            return native.where(x <= _DECAY_EDGE, near * native.exp(x), far)
        return native.where(x <= _DECAY_EDGE, near, far * native.exp(-x))


class _Ordinary:
    """J and Y. Far out they are the parts of a wave, whose amplitude and phase are smooth."""

    def __init__(self, order: int) -> None:
        j, y = _reference("bessel_j{}", order), _reference("bessel_y{}", order)
        self._order, self._lag = order, (2 * order + 1) * math.pi / 4

        def envelope(square: torch.Tensor) -> Any:
            x = _WAVE_EDGE / square.sqrt()
            return torch.complex(j(x), y(x)) * torch.polar(x.sqrt(), self._lag - x)

        def regular(x: torch.Tensor) -> Any:
            return (y(x) - 2 / math.pi * x.log() * j(x)) * x**order

        self._near_j = _in_squares(lambda x: j(x) / x**order, _WAVE_EDGE)
        self._near_y = _in_squares(regular, _WAVE_EDGE)
        self._in_phase = Series(lambda square: envelope(square).real)
        self._across = Series(lambda square: envelope(square).imag / square.sqrt())

    def _wave(self, x: Tensor) -> tuple[Tensor, Tensor]:
        u, scale = _WAVE_EDGE / x, native.rsqrt(x)
        p, q = self._in_phase(u * u) * scale, self._across(u * u) * u * scale
        cosine, sine = native.cos(x - self._lag), native.sin(x - self._lag)
        return p * cosine - q * sine, p * sine + q * cosine

    def _small_j(self, x: Tensor) -> Tensor:
        return _times_power(self._near_j(x * x), x, self._order)

    def j(self, x: Tensor) -> Tensor:
        far = _times_power(self._wave(native.abs(x))[0], native.sign(x), self._order)
        return native.where(native.abs(x) <= _WAVE_EDGE, self._small_j(x), far)

    def y(self, x: Tensor) -> Tensor:
        regular = self._near_y(x * x) / x if self._order else self._near_y(x * x)
        near = regular + 2 / math.pi * native.log(x) * self._small_j(x)
        near = native.where(native.eq(x, 0), -math.inf, near)
        return native.where(x <= _WAVE_EDGE, near, self._wave(x)[1])


def _register(name: str, function: Callable[[Tensor], Tensor]) -> None:
    lowering(getattr(aten, name).default)(lambda x, *, out: function(in_float32(x, out)))


for _order in (0, 1):
    _modified, _ordinary = _Modified(_order), _Ordinary(_order)
    _register("special_i1" if _order else "i0", _modified.i)
    _register(f"special_i{_order}e", _modified.scaled_i)
    _register(f"special_modified_bessel_i{_order}", _modified.i)
    _register(f"special_modified_bessel_k{_order}", _modified.k)
    _register(
        f"special_scaled_modified_bessel_k{_order}", functools.partial(_modified.k, is_scaled=True)
    )
    _register(f"special_bessel_j{_order}", _ordinary.j)
    _register(f"special_bessel_y{_order}", _ordinary.y)


@lowering(aten.special_spherical_bessel_j0.default)
def spherical_j0(x: Tensor, *, out: Meta) -> Tensor:
    x = x.to(out.dtype)
    return native.where(native.eq(x, 0), 1, native.where(native.isinf(x), 0, native.sin(x) / x))

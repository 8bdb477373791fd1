"""Chebyshev series that approximate a smooth function to the precision of float32.

The coefficients come from PyTorch's float64 functions, sampled when the series is first lowered.
"""

import functools
import math
from collections.abc import Callable

import torch

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import Operand, converted
from frit.torch.registry import Meta, Unsupported

#: More than twice the longest series, so that the terms which are left out hardly alias.
_SAMPLES = 64
#: The least term that is kept, as a share of the function's largest value: half an ULP.
_NEGLIGIBLE = 2.0**-25


class Series:
    """A function on an interval. It takes and gives float64 tensors of PyTorch's."""

    def __init__(
        self, function: Callable[[torch.Tensor], torch.Tensor], low: float = 0, high: float = 1
    ) -> None:
        self._function = function
        self._middle, self._radius = (low + high) / 2, (high - low) / 2

    @functools.cached_property
    def _coefficients(self) -> list[float]:
        orders = torch.arange(_SAMPLES, dtype=torch.float64, device="cpu")
        angles = (orders + 0.5) * (math.pi / _SAMPLES)
        values = self._function(self._middle + self._radius * angles.cos())
        terms = (orders.outer(angles).cos() * values).mean(1) * (1 + orders.sign())
        last = int((terms.abs() >= _NEGLIGIBLE * values.abs().max()).nonzero().max())
        return terms[: last + 1].tolist()

    def __call__(self, x: Tensor) -> Tensor:
        """Clenshaw's recurrence."""
        first, *middle, last = self._coefficients
        twice = (x - self._middle) * (2 / self._radius)
        total, previous = native.full([], last, x.dtype), native.zeros([], x.dtype)
        for term in reversed(middle):
            total, previous = twice * total + (term - previous), total
        return twice * total * 0.5 + (first - previous)


def in_float32(x: Operand, out: Meta) -> Tensor:
    """The operand of a function that is only as precise as that."""
    if out.dtype == DType.Float64:
        raise Unsupported("frit has this function only to the precision of float32")
    return converted(x, DType.Float32)

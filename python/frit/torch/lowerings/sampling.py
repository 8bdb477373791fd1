"""Random ops that are made of simpler draws."""

import math
from collections.abc import Callable
from typing import cast

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import widened
from frit.torch.registry import Unsupported, aten, lowering

#: Eager refuses more, since float32 could not count them.
_MOST_CATEGORIES = 2**24


def _drawn(draw: Callable[[], Tensor], key: Tensor) -> Tensor:
    return cast(Tensor, native.with_key(draw, key))


@lowering(aten.rrelu_with_noise_functional.default)
def rrelu(
    x: Tensor, noise: Tensor, low: float, high: float, training: bool, _: None, *, key: Tensor
) -> tuple[Tensor, Tensor]:
    if not (native.is_floating(x.dtype) and -math.inf < low <= high < math.inf):
        raise Unsupported("its arguments are out of range")
    if not training:
        return native.leaky_relu(x, (low + high) / 2), noise
    slope = native.where(
        x <= 0, _drawn(lambda: native.uniform(low, high, x.shape, x.dtype), key), 1
    )
    return x * slope, slope


@lowering(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool, *, key: Tensor) -> Tensor:
    categories = weights.shape[-1]
    is_possible = count > 0 and (replacement or count <= categories)
    if not (
        is_possible and native.is_floating(weights.dtype) and 0 < categories <= _MOST_CATEGORIES
    ):
        raise Unsupported("its arguments are out of range")
    weights = widened(weights)
    largest = native.amax(native.where(weights >= 0, weights, math.inf), -1, True)
    weights = weights / native.checked(
        largest,
        (largest > 0) & (largest < math.inf),
        "multinomial: the weights must be finite and not negative, and some must be positive",
    )
    if replacement and count > 1:
        bounds = native.cumsum(weights.to(DType.Float64), -1)
        shares = _drawn(lambda: native.rand([*weights.shape[:-1], count], DType.Float64), key)
        return native.searchsorted(bounds, (1 - shares) * native.slice(bounds, -1, -1), False)
    # Each category arrives after an exponential wait, at a rate that is its weight.
    waits = _drawn(lambda: native.exponential(1, weights.shape, weights.dtype), key)
    speeds = native.where(weights > 0, weights / waits, -1)
    return (
        native.argmax(speeds, -1, True) if count == 1 else native.topk(speeds, count, -1, True)[1]
    )

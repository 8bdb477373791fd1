"""What the network layers share."""

import math
from collections.abc import Sequence

from frit import _native as native
from frit._native import Tensor


def with_trailing_axes(x: Tensor, count: int) -> Tensor:
    return native.reshape(x, x.shape + (1,) * count)


def wanted(mask: Sequence[bool], *gradients: Tensor) -> list[Tensor | None]:
    """The results of a backward op. Those left out are never computed, as tensors are lazy."""
    return [each if is_wanted else None for each, is_wanted in zip(gradients, mask, strict=True)]


def masked_exponentials(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """exp(x - shift), its sum and the shift. A row that is all -inf gives zeros, 1 and 0."""
    peak = native.amax(x, axis, keepdims=True)
    shift = native.where(native.eq(peak, -math.inf), 0, peak)
    weights = native.exp(x - shift)
    # A row's peak has weight 1, so only a row with no weight at all sums to less.
    return weights, native.maximum(native.sum(weights, axis, keepdims=True), 1), shift

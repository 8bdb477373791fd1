"""Counts of the elements in bins of equal width."""

import math

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, wide_dtype
from frit.torch.registry import Unsupported, aten, lowering


@lowering(aten.histc.default)
def histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    """Equal bounds stand for those of the data."""
    if not native.is_floating(x.dtype) or wide_dtype(x.dtype) != x.dtype:
        raise Unsupported("frit has it only for float32 and float64")
    if bins < 1 or not -math.inf < low <= high < math.inf:
        raise Unsupported("its arguments are out of range")
    if 0 in x.shape:
        return native.zeros([bins])
    x = native.flatten(x)
    first, last = converted(low, x.dtype), converted(high, x.dtype)
    if low == high:
        first, last = native.amin(x), native.amax(x)
        is_finite = (first > -math.inf) & (last < math.inf)
        first = native.checked(first, is_finite, "histc: the range of the data is not finite")
        margin = converted(native.eq(first, last), x.dtype)
        first, last = first - margin, last + margin
    place = (x - first) * converted(bins, x.dtype) / (last - first)
    end = converted(bins, DType.Int64)
    inside = native.minimum(native.where(place >= 0, place, 0).to(DType.Int64), end - 1)
    slots = native.where((x >= first) & (x <= last), inside, end)
    ones = native.ones(x.shape, DType.Int64)
    counts = native.index_add(native.zeros([bins + 1], DType.Int64), 0, slots, ones)
    return native.narrow(counts, 0, 0, bins)

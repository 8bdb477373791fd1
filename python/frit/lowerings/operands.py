"""What several families need to give their operands ATen's meaning."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import DType, Tensor

Number = bool | int | float
Operand = Tensor | Number


def wrapped(value: Number, dtype: DType) -> Number:
    """A Python integer as PyTorch narrows it to an integer dtype: -1 is 255 in uint8."""
    if type(value) is not int or not native.is_integer(dtype):
        return value
    period = 1 << 8 * native.size_of(dtype)
    lowest = 0 if dtype == DType.UInt8 else -period // 2
    return (value - lowest) % period + lowest


def converted(value: Operand, dtype: DType) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(dtype)
    return native.full([], wrapped(value, dtype), dtype)


def widened(x: Tensor) -> Tensor:
    """16-bit floats in float32, so that a formula of several steps rounds once."""
    return x.to(DType.Float32) if x.dtype in (DType.Float16, DType.BFloat16) else x


def with_axis(x: Tensor) -> Tensor:
    """ATen lets axis 0 or -1 name the only element of a 0-d tensor."""
    return x if x.ndim else native.reshape(x, [1])


def positions(shape: Sequence[int], axis: int) -> Tensor:
    """Each element's position along one axis, in a shape that broadcasts to `shape`."""
    trailing = len(shape) - 1 - axis % len(shape)
    return native.reshape(native.arange(shape[axis]), [shape[axis]] + [1] * trailing)

"""What several families need to give their operands ATen's meaning."""

from collections.abc import Callable, Sequence
from typing import cast

import torch

from frit import _native as native
from frit._native import DType, Size, Tensor
from frit.torch.shapes.meta import Varying, frit_dtype

Number = bool | int | float
Operand = Tensor | Number


def varies(value: object) -> bool:
    """Whether it is a number that is known only at run time."""
    return isinstance(value, (Size, Varying))


def is_always(value: object, constant: Number) -> bool:
    """For a short cut, whose long way is right too."""
    return not varies(value) and value == constant


def is_empty(shape: Sequence[int]) -> bool:
    """For every value of the symbols."""
    return any(is_always(size, 0) for size in shape)


def is_float(value: object) -> bool:
    return value.dtype == DType.Float64 if isinstance(value, Varying) else isinstance(value, float)


def wrapped(value: Number, dtype: DType) -> Number:
    """A Python integer as PyTorch narrows it to an integer dtype: -1 is 255 in uint8."""
    if type(value) is not int or not native.is_integer(dtype):
        return value
    period = 1 << 8 * native.size_of(dtype)
    lowest = 0 if dtype == DType.UInt8 else -period // 2
    return (value - lowest) % period + lowest


def converted(value: Operand | Size | Varying, dtype: DType) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(dtype)
    if isinstance(value, Varying):
        assert value.tensor is not None
        return value.tensor.to(dtype)
    if isinstance(value, Size):
        return native.full([], cast(int, value), DType.Int64).to(dtype)
    return native.full([], wrapped(value, dtype), dtype)


def comparable(a: Tensor, b: Operand) -> tuple[Tensor, Operand]:
    """frit compares an integer exactly with a number that its dtype cannot hold. ATen wraps."""
    if is_float(b) and not native.is_floating(a.dtype):
        a = a.to(frit_dtype(torch.get_default_dtype()))
    if varies(b):
        b = converted(b, DType.Int64 if a.dtype == DType.Bool else a.dtype)
    return a, b if isinstance(b, Tensor) else wrapped(b, a.dtype)


def wide_dtype(dtype: DType) -> DType:
    return DType.Float32 if dtype in (DType.Float16, DType.BFloat16) else dtype


def widened(x: Tensor) -> Tensor:
    """16-bit floats in float32, so that a formula of several steps rounds once."""
    return x.to(wide_dtype(x.dtype))


def with_axis(x: Tensor) -> Tensor:
    """ATen lets axis 0 or -1 name the only element of a 0-d tensor."""
    return x if x.ndim else native.reshape(x, [1])


def wanted(mask: Sequence[bool], gradients: Sequence[Tensor]) -> list[Tensor | None]:
    """The results of a backward op. Those left out are never computed, as tensors are lazy."""
    return [each if is_wanted else None for each, is_wanted in zip(gradients, mask, strict=True)]


def gradient_of(function: Callable[[Tensor], Tensor], shape: Sequence[int], grad: Tensor) -> Tensor:
    """For a linear function, whose gradient does not depend on the values of its input."""
    return native.vjp(function, [native.zeros(shape, wide_dtype(grad.dtype))], grad)[0]


def positions(shape: Sequence[int], axis: int) -> Tensor:
    """Each element's position along one axis, in a shape that broadcasts to `shape`."""
    trailing = len(shape) - 1 - axis % len(shape)
    return native.reshape(native.arange(shape[axis]), [shape[axis]] + [1] * trailing)

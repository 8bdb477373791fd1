"""What is known of a tensor before it exists."""

import dataclasses
from collections.abc import Sequence
from typing import NoReturn

import torch

from frit._native import DType, Error, Tensor, provably_equal

_DTYPES = {
    torch.bool: DType.Bool,
    torch.int8: DType.Int8,
    torch.int16: DType.Int16,
    torch.int32: DType.Int32,
    torch.int64: DType.Int64,
    torch.uint8: DType.UInt8,
    torch.float16: DType.Float16,
    torch.bfloat16: DType.BFloat16,
    torch.float32: DType.Float32,
    torch.float64: DType.Float64,
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}


class Unsupported(Exception):  # noqa: N818
    """A case that frit lacks, which PyTorch then runs. The message gives the reason."""


class Outrun(Unsupported):
    """A case that PyTorch's library runs faster. Leaving it there needs no warning."""


def frit_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise Unsupported(f"frit has no {dtype}")
    return _DTYPES[dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH_DTYPES[dtype]


@dataclasses.dataclass(frozen=True, eq=False)
class Varying:
    """A float or a bool that changes between calls. Kernels read it as a 0-d tensor."""

    dtype: DType
    tensor: Tensor | None = None

    def __bool__(self) -> NoReturn:
        raise Error("frit: the number is known only at run time")

    def __eq__(self, _: object) -> bool:
        return bool(self)


@dataclasses.dataclass(frozen=True)
class Meta:
    """A tensor as eager PyTorch would lay it out. Strides and the offset count elements."""

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    offset: int
    device: torch.device

    def dense_order(self) -> list[int] | None:
        """Its axes, outermost first, if its elements provably fill a block of memory once."""
        units = [axis for axis, size in enumerate(self.shape) if provably_equal(size, 1)]
        left = [axis for axis in range(len(self.shape)) if axis not in units]
        order: list[int] = []
        reach = 1
        while left:
            axis = next((each for each in left if provably_equal(self.strides[each], reach)), None)
            if axis is None:
                return None
            left.remove(axis)
            order.insert(0, axis)
            reach *= self.shape[axis]
        return units + order

    def is_known_to_overlap_itself(self) -> bool:
        """False where that depends on the values of symbols."""
        try:
            return self.may_overlap_itself()
        except Error:
            return False

    def may_overlap_itself(self) -> bool:
        return self.dense_order() is None and may_overlap(self.shape, self.strides)


def may_overlap(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two elements of one tensor may have the same address."""
    if 0 in shape:
        return False
    reach = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if stride < reach and size > 1:
            return True
        reach += stride * (size - 1)
    return False

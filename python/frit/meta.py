"""What is known of a tensor before it exists."""

import dataclasses

import torch

from frit._native import DType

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


def frit_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise Unsupported(f"frit has no {dtype}")
    return _DTYPES[dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH_DTYPES[dtype]


@dataclasses.dataclass(frozen=True)
class Meta:
    """A tensor as eager PyTorch would lay it out. Strides and the offset count elements."""

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    offset: int

    def span(self) -> int:
        """How many elements lie from its first to its last, both included."""
        if 0 in self.shape:
            return 0
        return 1 + sum(
            (size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)
        )

    def may_overlap_itself(self) -> bool:
        if 0 in self.shape:
            return False
        reach = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride < reach:
                return True
            reach += stride * (size - 1)
        return False

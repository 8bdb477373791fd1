"""All that differs between the CPU and a GPU: memory, streams and which one computes a node."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from frit import _native as native
from frit.torch import internals
from frit.torch.shapes.meta import Unsupported

CPU = torch.device("cpu")

#: (shape, strides, dtype) -> a new tensor
Allocate = Callable[..., torch.Tensor]


def require_supported(device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        raise Unsupported(f"frit has no {device.type} device")
    if device.type == "cuda" and torch.version.hip:
        raise Unsupported("frit has no ROCm device")


def frit_device(device: torch.device) -> native.Device:
    return native.Device.cpu() if device == CPU else native.Device.cuda(device.index)


def of(node: fx.Node) -> torch.device:
    """Where its first result lies. Numbers count as the CPU's."""
    value = node.meta.get("val")
    results: Any = value if isinstance(value, (list, tuple)) else [value]
    return next((each.device for each in results if isinstance(each, torch.Tensor)), CPU)


def can_read(device: torch.device, node: fx.Node) -> bool:
    """A 0-d CPU tensor goes to a GPU's kernels by value."""
    home = of(node)
    return home == device or (home == CPU and getattr(node.meta.get("val"), "ndim", 0) == 0)


def allocator(device: torch.device) -> Allocate:
    if device == CPU:
        return internals.empty_strided_cpu
    return lambda shape, strides, dtype: torch.empty_strided(
        shape, strides, dtype=dtype, device=device
    )


def gpu(device: torch.device) -> native.Gpu | None:
    """PyTorch's allocator reuses an arena only behind the kernels of the stream that it was for."""
    if device == CPU:
        return None
    allocate = allocator(device)
    return native.Gpu(
        current_stream=functools.partial(internals.current_stream, device.index),
        allocate=lambda size: allocate((size,), (1,), torch.uint8),
    )


def current_stream(device: torch.device) -> int:
    return 0 if device == CPU else internals.current_stream(device.index)


def allows_tf32() -> bool:
    """It follows `allow_tf32` and `set_float32_matmul_precision` too."""
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def draw_seed(device: torch.device) -> torch.Tensor:
    """Advances the generator of the device. A GPU's seed stays there, so nothing waits for it."""
    return torch.empty((), dtype=torch.int64, device=device).random_()

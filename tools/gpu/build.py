"""Makes a case's function and arguments, on a device and in a dtype."""

from typing import Any

import torch
from torch import Tensor

from bench import workloads
from gpu.cases import Case


def converted(args: tuple[Tensor, ...], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Copies, with the floating-point ones in `dtype`."""
    return tuple(x.to(dtype if x.is_floating_point() else x.dtype, copy=True) for x in args)


def build(case: Case, dtype: torch.dtype, device: str, tiny: bool = False) -> tuple[Any, Any]:
    with torch.device(device):
        function, args = getattr(workloads, case.name)(*(case.tiny_size if tiny else case.size))
    if isinstance(function, torch.nn.Module):
        function.to(dtype)
    return function, converted(args, dtype)

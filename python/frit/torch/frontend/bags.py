"""Bags of equal length, as a gather and a sum. PyTorch would trace offsets, which are data."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def embedding_bag(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own trace still checks the arguments."""
    traced = call(*args, **kwargs)
    summed = _summed(*args, **kwargs) if call is functional.embedding_bag else None
    return traced if summed is None else summed.to(traced.dtype)


def _summed(  # noqa: PLR0917
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor | None:
    is_plain = max_norm is None and not (scale_grad_by_freq or sparse or mode == "max")
    if not is_plain or input.ndim != 2 or input.is_nested or input.is_floating_point():
        return None
    if per_sample_weights is not None and per_sample_weights.dtype != weight.dtype:
        return None
    rows = functional.embedding(input, weight).to(torch.promote_types(weight.dtype, torch.float32))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(2)
    if padding_idx is None:
        return rows.mean(1) if mode == "mean" else rows.sum(1)
    counts = (input != padding_idx % weight.shape[0]).unsqueeze(2)
    total = torch.where(counts, rows, 0).sum(1)
    return total / counts.sum(1).clamp(min=1) if mode == "mean" else total

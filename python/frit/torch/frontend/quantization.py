"""Rules for the `quantized_decomposed` ops, which models quantized after `torch.export` hold.

PyTorch writes them in Python, so most are their own rules. Those here read no element while traced.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from frit.torch.internals import quantized_kernels
from frit.torch.registry import aten

_TRACEABLE = """
    quantize_per_tensor dequantize_per_tensor quantize_per_channel dequantize_per_channel
    quantize_per_token dequantize_per_token dequantize_per_channel_group
    choose_qparams_per_token choose_qparams_per_token_asymmetric
"""


def _quantize(x: Tensor, scale: Tensor, zero: Tensor, low: Any, high: Any, dtype: Any) -> Tensor:
    low, high = (each.reshape([]) if isinstance(each, Tensor) else each for each in (low, high))
    inverse = scale.double().reciprocal().float().reshape([])
    return ((x.float() * inverse).round() + zero.reshape([])).clamp(low, high).to(dtype)


def _dequantize(x: Tensor, scale: Tensor, zero: Tensor, *_: Any, out_dtype: Any = None) -> Tensor:
    return (x.to(out_dtype or torch.float32) - zero.reshape([])) * scale.reshape([])


def _quantize_groups(
    x: Tensor, scales: Tensor, zeros: Tensor, low: int, high: int, dtype: Any, size: int
) -> Tensor:
    aten._assert_async.msg(~x.isnan().any(), "the input of a quantization in groups has NaN")
    groups = x.reshape(-1, min(size, x.shape[-1]))
    levels = groups * (1 / scales.reshape(-1, 1)) + zeros.reshape(-1, 1)
    return levels.round().clamp(low, high).to(dtype).reshape(x.shape)


def _choose(x: Tensor, low: int, high: int, eps: float, dtype: Any) -> tuple[Tensor, Tensor]:
    least, most = x.amin().clamp(max=0).reshape(1), x.amax().clamp(min=0).reshape(1)
    scale = ((most - least) / (high - low)).float().clamp(min=eps)
    return scale.double(), (low - (least / scale).round()).clamp(low, high).long()


def _choose_symmetric(x: Tensor, low: int, high: int, eps: float, dtype: Any) -> tuple[Tensor, ...]:
    scale = (x.abs().amax().reshape(1) / ((high - low) / 2)).float().clamp(min=eps)
    return scale.double(), x.new_full([1], 128 if dtype == torch.uint8 else 0, dtype=torch.int64)


def rules() -> dict[Any, Callable[..., Any]]:
    if (kernels := quantized_kernels()) is None:
        return {}
    ops: Any = torch.ops.quantized_decomposed
    return {getattr(ops, name).default: getattr(kernels, name) for name in _TRACEABLE.split()} | {
        ops.quantize_per_tensor.tensor: _quantize,
        ops.quantize_per_tensor.tensor2: _quantize,
        ops.dequantize_per_tensor.tensor: _dequantize,
        ops.dequantize_per_tensor.tensor2: _dequantize,
        ops.quantize_per_channel_group.default: _quantize_groups,
        ops.choose_qparams.tensor: _choose,
        ops.choose_qparams_symmetric.tensor: _choose_symmetric,
        ops.convert_element_type.no_fuse: kernels.convert_element_type,
    }

"""The fused ops of `nn.MultiheadAttention` and `nn.TransformerEncoderLayer`, spelled out."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MASK_OF_KEYS = 1


def multi_head_attention(
    _: Callable[..., Any],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Any number but zero in the mask hides a key, and a query that sees none gives NaN."""
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    projected = [functional.linear(*part) for part in parts]
    dtype = projected[0].dtype
    wide = torch.promote_types(dtype, torch.float32)
    q, k, v = (x.unflatten(-1, (num_head, -1)).transpose(1, 2).to(wide) for x in projected)
    scores = (q * (embed_dim / num_head) ** -0.5) @ k.mT
    if mask is not None:
        scores = scores.masked_fill(_aligned(mask, mask_type, scores.shape).bool(), -math.inf)
    weights = scores.softmax(-1)
    heads = (weights @ v).to(dtype)
    output = functional.linear(heads.transpose(1, 2).flatten(2), proj_weight, proj_bias)
    if not need_weights:
        return output, None
    return output, (weights.mean(1) if average_attn_weights else weights).to(dtype)


def _aligned(mask: Tensor, kind: int | None, shape: torch.Size) -> Tensor:
    """A mask of another size is an error, and does not broadcast."""
    if mask.ndim != 2:
        return mask.reshape(shape)
    return mask.reshape((shape[0], 1, 1, shape[3]) if kind == _MASK_OF_KEYS else shape[2:])


def encoder_layer(
    op: Callable[..., Any],
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        parameters = embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias
        return multi_head_attention(op, x, x, x, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(x, ffn_weight_1, ffn_bias_1))
        return functional.linear(hidden, ffn_weight_2, ffn_bias_2)

    def with_residual(step: Callable[[Tensor], Tensor], x: Tensor, *affine: Tensor) -> Tensor:
        def normalized(y: Tensor) -> Tensor:
            return functional.layer_norm(y, [embed_dim], affine[0], affine[1], eps)

        change = step(normalized(x) if norm_first else x)
        total = (change + x).to(change.dtype)  # Eager adds in place, which shows under autocast.
        return total if norm_first else normalized(total)

    x = with_residual(attend, src, norm_weight_1, norm_bias_1)
    return with_residual(feed_forward, x, norm_weight_2, norm_bias_2)

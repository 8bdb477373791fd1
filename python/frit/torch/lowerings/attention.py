"""PyTorch's fused attention for the CPU, and its gradients."""

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.operands import converted, varies
from frit.torch.registry import Unsupported, aten, lowering


def _require_a_value_for_each_key(key: Tensor, value: Tensor) -> None:
    """PyTorch does not check this, and reads as many keys as there are values."""
    if native.provably_differ(key.shape[-2], value.shape[-2]):
        raise Unsupported("the numbers of its keys and its values differ")


def _factor(scale: float | None) -> Tensor | float | None:
    return converted(scale, DType.Float64) if scale is not None and varies(scale) else scale


@lowering(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    if dropout != 0:
        raise Unsupported("PyTorch does not define it with dropout")
    _require_a_value_for_each_key(key, value)
    return native.native_attention(query, key, value, attn_mask, is_causal, _factor(scale))


@lowering(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    _require_a_value_for_each_key(key, value)
    return native.attention_backward(
        grad, query, key, value, attn_mask, is_causal, _factor(scale), output, logsumexp
    )

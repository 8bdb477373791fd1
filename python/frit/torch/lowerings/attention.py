"""PyTorch's fused attention for the CPU, and its gradients, from ordinary ops.

The axes are the batch (b), the key heads (h), the query heads that share one (g), the queries (q),
the keys (k) and the features (e).
"""

import math

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.layer import masked_exponentials
from frit.torch.lowerings.operands import converted, varies, widened
from frit.torch.registry import Unsupported, aten, lowering


def _grouped(x: Tensor, key: Tensor) -> Tensor:
    """[b, query heads, ...] as [b, h, g, ...]."""
    return native.unflatten(
        widened(x), 1, [key.shape[1], x.shape[1] // native.larger(key.shape[1], 1)]
    )


def _require_a_value_for_each_key(key: Tensor, value: Tensor) -> None:
    """PyTorch does not check this, and reads as many keys as there are values."""
    if native.provably_differ(key.shape[-2], value.shape[-2]):
        raise Unsupported("the numbers of its keys and its values differ")


def _scale_of(query: Tensor, scale: float | None) -> Tensor | float:
    if scale is not None:
        return converted(scale, DType.Float64) if varies(scale) else scale
    features = native.larger(query.shape[-1], 1)
    return (
        native.rsqrt(converted(features, DType.Float64))
        if varies(features)
        else 1 / math.sqrt(features)
    )


def _scores(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    products = native.einsum("bhgqe,bhke->bhgqk", [_grouped(query, key), widened(key)])
    scores = products * _scale_of(query, scale)
    if mask is not None:
        scores = scores + _grouped(native.expand(mask, [*query.shape[:-1], key.shape[-2]]), key)
    return _up_to_diagonal(scores, -math.inf) if is_causal else scores


def _up_to_diagonal(x: Tensor, fill: float) -> Tensor:
    queries, keys = x.shape[-2:]
    return native.where(native.arange(keys) <= native.unsqueeze(native.arange(queries), 1), x, fill)


def _finite(x: Tensor) -> Tensor:
    """A causal query does not see later values, even if they are NaN."""
    return native.where(native.abs(x) < math.inf, x, 0)


def _visible_non_finite(value: Tensor, queries: int) -> Tensor:
    """What `_finite` takes from the result of each query."""
    at = native.unsqueeze(native.arange(value.shape[-2]), 1)
    query_at = native.unsqueeze(native.arange(queries), 1).to(DType.Int32)

    def from_first(is_not: Tensor, infinity: float) -> Tensor:
        first = native.amin(native.where(is_not, queries, at).to(DType.Int32), -2, keepdims=True)
        return native.where(first <= query_at, infinity, 0)

    return from_first(value < math.inf, math.inf) + from_first(value > -math.inf, -math.inf)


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
    """Also returns the logsumexp of each query's scores, which the backward op needs."""
    if dropout != 0:
        raise Unsupported("PyTorch does not define it with dropout")
    _require_a_value_for_each_key(key, value)
    weights, total, shift = masked_exponentials(
        _scores(query, key, attn_mask, is_causal, scale), -1
    )
    value = widened(value)
    result = native.einsum("bhgqk,bhke->bhgqe", [weights, _finite(value) if is_causal else value])
    result = result * native.reciprocal(total)
    if is_causal:
        result = result + native.unsqueeze(_visible_non_finite(value, query.shape[-2]), 2)
    logsumexp = native.log(total) + shift
    return native.flatten(result, 1, 2), native.reshape(logsumexp, query.shape[:-1])


@lowering(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    _require_a_value_for_each_key(key, value)
    scores = _scores(query, key, attn_mask, is_causal, scale)
    weights = native.exp(scores - native.unsqueeze(_grouped(logsumexp, key), -1))
    grad = _grouped(grad, key)
    grad_weights = native.einsum("bhgqe,bhke->bhgqk", [grad, widened(value)])
    # This equals the sum of weights * grad_weights, which is over a longer axis.
    expected = native.sum(grad * _grouped(result, key), -1, keepdims=True)
    grad_products = weights * (grad_weights - expected) * _scale_of(query, scale)
    if is_causal:
        grad_products = _up_to_diagonal(grad_products, 0)
    return (
        native.flatten(native.einsum("bhgqk,bhke->bhgqe", [grad_products, widened(key)]), 1, 2),
        native.einsum("bhgqk,bhgqe->bhke", [grad_products, _grouped(query, key)]),
        native.einsum("bhgqk,bhgqe->bhke", [weights, grad]),
    )

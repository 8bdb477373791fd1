"""The fusion and contraction workloads as a user of JAX would write them."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch import Tensor

from bench.entry import Bound, Entry

Array = Any

# XLA reads these when it starts, and a call that it runs on the caller's thread returns sooner.
os.environ["PJRT_NPROC"] = str(torch.get_num_threads())
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)


def bias_gelu(x: Array, b: Array) -> Array:
    return jax.nn.gelu(x + b, approximate=False)


def bias_gelu_by_erf(x: Array, b: Array) -> Array:
    """jax.nn.gelu uses erfc, which costs more."""
    return (x + b) * _normal_cdf(x + b)


def _normal_cdf(x: Array) -> Array:
    return 0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)


def masked_softmax(x: Array, keep: Array) -> Array:
    return jax.nn.softmax(jnp.where(keep, x * 0.125, -jnp.inf))


def residual_layer_norm(x: Array, residual: Array, w: Array, b: Array) -> Array:
    return jax.nn.standardize(x + residual, epsilon=1e-5) * w + b


def rotary(x: Array, cos: Array, sin: Array) -> Array:
    x = x.swapaxes(1, 2)
    low, high = jnp.split(x, 2, axis=-1)
    return x * cos + jnp.concatenate((-high, low), axis=-1) * sin


def adam_update(p: Array, grad: Array, m: Array, v: Array) -> tuple[Array, ...]:
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad * grad
    return p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v


def cross_entropy(logits: Array, labels: Array) -> Array:
    chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=1) - chosen).mean()


def standardize_columns(x: Array) -> Array:
    return (x - x.mean(0)) / x.std(0, ddof=1)


def heat_steps(u: Array) -> Array:
    for _ in range(4):
        p = jnp.pad(u, 1)
        u += 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)
    return u


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    spread = 0.3 * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + 0.065 * years) / spread
    return spot * _normal_cdf(d1) - strike * jnp.exp(-0.02 * years) * _normal_cdf(d1 - spread)


def n_body(position: Array, mass: Array) -> Array:
    d = position[None] - position[:, None]
    r2 = (d * d).sum(-1) + 0.01
    return (d * (mass * jax.lax.rsqrt(r2) / r2)[..., None]).sum(1)


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    keep = jnp.tri(q.shape[-2], dtype=bool)
    return jax.nn.softmax(jnp.where(keep, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)) @ v


def causal_attention_by_library(*operands: Array) -> Array:
    q, k, v = (each.swapaxes(1, 2) for each in operands)
    return jax.nn.dot_product_attention(q, k, v, is_causal=True).swapaxes(1, 2)


def soft_capped_attention(q: Array, k: Array, v: Array, slopes: Array) -> Array:
    at = jnp.arange(q.shape[-2])
    return jax.nn.softmax(30 * jnp.tanh(q @ k.mT / 240) - slopes * abs(at[:, None] - at)) @ v


def mlp(x: Array, up: Array, up_bias: Array, down: Array, down_bias: Array) -> Array:
    return bias_gelu_by_erf(x @ up, up_bias) @ down + down_bias


SPELLINGS: dict[str, list[Callable[..., Any]]] = {
    "bias_gelu": [bias_gelu, bias_gelu_by_erf],
    "masked_softmax": [masked_softmax],
    "residual_layer_norm": [residual_layer_norm],
    "rotary": [rotary],
    "adam_update": [adam_update],
    "cross_entropy": [cross_entropy],
    "standardize_columns": [standardize_columns],
    "heat_steps": [heat_steps],
    "black_scholes": [black_scholes],
    "n_body": [n_body],
    "causal_attention": [causal_attention, causal_attention_by_library],
    "soft_capped_attention": [soft_capped_attention],
    "mlp_batch": [mlp],
    "mlp_one_row": [mlp],
}
#: XLA's own choice is 256, also on a CPU that has wider vectors.
VECTOR_BITS = (256, 512) if torch.backends.cpu.get_cpu_capability() == "AVX512" else (256,)


def entries(name: str, weights: Sequence[Tensor], updated: Sequence[int]) -> list[Entry]:
    """Each way to run a workload. One that has `updated` arguments returns their new values."""
    # Matrices are [in, out], as JAX's libraries keep them.
    held = [_array(each.t().contiguous()) for each in weights]
    found: list[Entry] = []
    for spelling, bits in itertools.product(SPELLINGS.get(name, []), VECTOR_BITS):
        options = {"xla_cpu_prefer_vector_width": bits}
        function = jax.jit(spelling, donate_argnums=updated, compiler_options=options)
        found.append(functools.partial(_bind, function, held, updated))
    return found


def _array(tensor: Tensor) -> Array:
    return jnp.array(tensor.detach().numpy())


def _bind(
    function: Callable[..., Any], held: list[Array], updated: Sequence[int], args: Sequence[Tensor]
) -> Bound:
    arrays = [_array(each) for each in args]

    def run() -> Array:
        result = function(*arrays, *held)
        if not updated:
            return result.block_until_ready()
        for index, value in zip(updated, result, strict=True):
            arrays[index] = value.block_until_ready()
        return result[0]

    return Bound(run, lambda: [torch.tensor(jax.device_get(each)) for each in (run(), *arrays)])

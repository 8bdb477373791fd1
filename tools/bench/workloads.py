"""The reference workloads. Each builder returns a callable and its float32 arguments.

A builder takes sizes, whose defaults suit a CPU.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor
from torch.nn.attention.flex_attention import flex_attention

Workload = tuple[Callable[..., Any], tuple[Tensor, ...]]


def bias_gelu(rows: int = 2048) -> Workload:
    return lambda x, b: F.gelu(x + b), (torch.randn(rows, 1024), torch.randn(1024))


def masked_softmax(heads: int = 8) -> Workload:
    def fn(x: Tensor, keep: Tensor) -> Tensor:
        return (x * 0.125).masked_fill(~keep, float("-inf")).softmax(-1)

    return fn, (torch.randn(heads, 512, 512), torch.ones(512, 512, dtype=torch.bool).tril())


def residual_layer_norm(rows: int = 2048) -> Workload:
    def fn(x: Tensor, residual: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.layer_norm(x + residual, (768,), w, b)

    return fn, (torch.randn(rows, 768), torch.randn(rows, 768), torch.randn(768), torch.randn(768))


def rotary(batch: int = 4) -> Workload:
    def fn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        return x * cos + torch.cat((-x[..., 32:], x[..., :32]), -1) * sin

    return fn, (torch.randn(batch, 512, 12, 64), torch.randn(512, 64), torch.randn(512, 64))


def adam_update(n: int = 1 << 20) -> Workload:
    def fn(p: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensor:
        m.mul_(0.9).add_(grad, alpha=0.1)
        v.mul_(0.999).addcmul_(grad, grad, value=0.001)
        return p.addcdiv_(m, v.sqrt() + 1e-8, value=-1e-3)

    return fn, (torch.randn(n), torch.randn(n), torch.randn(n), torch.rand(n))


def cross_entropy(rows: int = 128) -> Workload:
    return F.cross_entropy, (torch.randn(rows, 32000), torch.randint(32000, (rows,)))


def standardize_columns(rows: int = 8192) -> Workload:
    return lambda x: (x - x.mean(0)) / x.std(0), (torch.randn(rows, 250),)


def heat_steps(side: int = 1500) -> Workload:
    def fn(u: Tensor) -> Tensor:
        for _ in range(4):
            p = F.pad(u, (1, 1, 1, 1))
            u = u + 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)
        return u

    return fn, (torch.randn(side, side),)


def black_scholes(options: int = 1 << 20) -> Workload:
    def cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + torch.erf(x * 0.70710678))

    def fn(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
        spread = 0.3 * years.sqrt()
        d1 = ((spot / strike).log() + 0.065 * years) / spread
        return spot * cdf(d1) - strike * (-0.02 * years).exp() * cdf(d1 - spread)

    return fn, tuple(torch.rand(options) + 0.5 for _ in range(3))


def n_body(bodies: int = 1500) -> Workload:
    def fn(position: Tensor, mass: Tensor) -> Tensor:
        d = position[None] - position[:, None]
        r2 = (d * d).sum(-1) + 0.01
        return (d * (mass * r2.rsqrt() / r2)[..., None]).sum(1)

    return fn, (torch.randn(bodies, 3), torch.rand(bodies))


def causal_attention(batch: int = 1) -> Workload:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return fn, tuple(torch.randn(batch, 12, 1024, 64) for _ in range(3))


def soft_capped_attention(batch: int = 1) -> Workload:
    """An attention variant that no hand-written library kernel covers."""

    def fn(q: Tensor, k: Tensor, v: Tensor, slopes: Tensor) -> Tensor:
        at = torch.arange(1024, device=q.device)
        scores = 30 * torch.tanh(q @ k.mT / 240) - slopes * (at[:, None] - at).abs()
        return scores.softmax(-1) @ v

    return fn, (*(torch.randn(batch, 12, 1024, 64) for _ in range(3)), torch.rand(12, 1, 1))


def soft_capped_flex(batch: int = 1) -> Workload:
    """The same through `flex_attention`, for which Inductor has a kernel on a GPU."""

    def fn(q: Tensor, k: Tensor, v: Tensor, slopes: Tensor) -> Any:
        def modify(score: Tensor, _: Tensor, head: Tensor, row: Tensor, column: Tensor) -> Tensor:
            return 30 * torch.tanh(score / 30) - slopes[head] * (row - column).abs()

        return flex_attention(q, k, v, modify)

    return fn, (*(torch.randn(batch, 12, 1024, 64) for _ in range(3)), torch.rand(12))


def mlp_batch(rows: int = 512) -> Workload:
    layers = torch.nn.Linear(768, 3072), torch.nn.GELU(), torch.nn.Linear(3072, 768)
    return torch.nn.Sequential(*layers).eval(), (torch.randn(rows, 768),)


def mlp_one_row() -> Workload:
    return mlp_batch(1)


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        first: Tensor = self.model(x)[0]
        return first


def minilm(batch: int = 4, tokens: int = 128) -> Workload:
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return _FirstOutput(BertModel(config)).eval(), (torch.randint(30000, (batch, tokens)),)


def minilm_query() -> Workload:
    return minilm(1, 16)


def distilgpt2(batch: int = 1) -> Workload:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False))
    return _FirstOutput(model).eval(), (torch.randint(50000, (batch, 64)),)


def vit_base(batch: int = 1) -> Workload:
    from transformers import ViTConfig, ViTModel

    return _FirstOutput(ViTModel(ViTConfig())).eval(), (torch.randn(batch, 3, 224, 224),)


def whisper_encoder(batch: int = 1) -> Workload:
    """Whisper tiny's, on 30 seconds of sound."""
    from transformers import WhisperConfig, WhisperModel

    encoder = WhisperModel(WhisperConfig()).encoder
    return _FirstOutput(encoder).eval(), (torch.randn(batch, 80, 3000),)


def _classifier(name: str, batch: int, **settings: float) -> Workload:
    from torchvision.models import get_model

    return get_model(name, **settings).eval(), (torch.randn(batch, 3, 224, 224),)


def resnet18(batch: int = 1) -> Workload:
    return _classifier("resnet18", batch)


def resnet50(batch: int = 1) -> Workload:
    return _classifier("resnet50", batch)


def mobilenet_v3(batch: int = 1) -> Workload:
    return _classifier("mobilenet_v3_large", batch)


def regnet_y(batch: int = 1) -> Workload:
    return _classifier("regnet_y_800mf", batch)


def convnext_tiny(batch: int = 1) -> Workload:
    """The usual initial scale of 1e-6 would hide the blocks from the check of the result."""
    return _classifier("convnext_tiny", batch, layer_scale=1.0)


def in_int8(model: Any, args: tuple[Tensor, ...]) -> Workload:
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    # Its settings for Inductor are global, and would lower the precision of later workloads.
    quantize_(model, Int8DynamicActivationInt8WeightConfig(set_inductor_config=False))
    return model, args


def minilm_int8() -> Workload:
    return in_int8(*minilm())


def minilm_query_int8() -> Workload:
    return in_int8(*minilm_query())


#: From the same seed, these build an int8 workload's model as it was before it was quantized.
ORIGINALS: dict[str, Callable[[], Workload]] = {
    "minilm_int8": minilm,
    "minilm_query_int8": minilm_query,
}

GROUPS: dict[str, list[Callable[[], Workload]]] = {
    "fusion": [
        bias_gelu,
        masked_softmax,
        residual_layer_norm,
        rotary,
        adam_update,
        cross_entropy,
        standardize_columns,
        heat_steps,
        black_scholes,
        n_body,
    ],
    "contraction": [causal_attention, soft_capped_attention, mlp_batch, mlp_one_row],
    "model": [
        minilm,
        minilm_query,
        distilgpt2,
        vit_base,
        whisper_encoder,
        resnet18,
        resnet50,
        mobilenet_v3,
        regnet_y,
        convnext_tiny,
    ],
    "int8": [minilm_int8, minilm_query_int8],
}

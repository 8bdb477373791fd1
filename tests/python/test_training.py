"""Optimizers, and whole models with random weights, in inference and in training."""

import copy
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

import frit
from support import check, compile_whole


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(40, 16)
        self.first_norm, self.second_norm = nn.LayerNorm(16), nn.RMSNorm(16)
        self.project = nn.Linear(16, 48, bias=False)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        q, k, v = self.project(self.first_norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        x = x + self.mlp(self.second_norm(x))
        return x.mean(1) @ self.embed.weight.T


def transformer() -> tuple[nn.Module, Tensor]:
    return Transformer(), torch.randint(40, (6, 9))


def convolutional() -> tuple[nn.Module, Tensor]:
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, padding=1, groups=8),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 10),
    )
    return model, torch.randn(6, 3, 16, 16)


def train(model: nn.Module, inputs: Tensor, labels: Tensor, compiled: bool) -> Tensor:
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, foreach=True)

    def loss_of(inputs: Tensor) -> Tensor:
        return F.cross_entropy(model(inputs), labels)

    forward = compile_whole(loss_of, disable=not compiled)
    step = torch.compile(optimizer.step, backend="frit", disable=not compiled)
    losses = []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(forward(inputs))
        losses[-1].backward()
        launched = frit.stats().kernels_launched
        step()
        assert (frit.stats().kernels_launched > launched) == compiled
    return torch.stack(losses)


@pytest.mark.parametrize("build", [transformer, convolutional])
def test_twenty_adam_steps_and_then_inference_follow_eager(
    build: Callable[[], tuple[nn.Module, Tensor]],
) -> None:
    (ours, inputs), labels = build(), torch.randint(10, (6,))
    theirs = copy.deepcopy(ours)
    losses = train(ours, inputs, labels, compiled=True)
    torch.testing.assert_close(losses, train(theirs, inputs, labels, False), rtol=1e-4, atol=0)
    assert losses[-1] < 0.9 * losses[0]
    torch.testing.assert_close(list(ours.buffers()), list(theirs.buffers()))
    with torch.no_grad():
        check(ours.eval(), inputs)


OPTIMIZERS = {
    "Adam": {"foreach": False},
    "AdamW": {"foreach": True, "amsgrad": True, "maximize": True},
    "SGD": {"foreach": True, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    "RMSprop": {"foreach": True, "centered": True, "momentum": 0.5},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name: str) -> None:
    ours = [torch.randn(5, 7, requires_grad=True), torch.randn(33, requires_grad=True)]
    theirs = copy.deepcopy(ours)
    compiled, eager = (
        getattr(torch.optim, name)(each, lr=0.01, **OPTIMIZERS[name]).step
        for each in (ours, theirs)
    )
    compiled = torch.compile(compiled, backend="frit")
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        launched = frit.stats().kernels_launched
        compiled()
        eager()
    torch.testing.assert_close(ours, theirs)
    # At most one kernel for each parameter, and one for its step count.
    assert 0 < frit.stats().kernels_launched - launched <= 2 * len(ours)


def test_cheap_activations_are_recomputed_and_not_saved() -> None:
    model = nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compile_whole(model)(torch.randn(6, 3, 16, 16))
    assert [x.shape for x in saved].count((6, 8, 16, 16)) == 1


def test_an_attention_that_is_spelled_out_saves_no_huge_scores() -> None:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return (q @ k.mT / 4).softmax(-1) @ v

    operands = [torch.randn(1, 5800, 16, requires_grad=True) for _ in range(3)]
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        result = compile_whole(attend)(*operands)
    got = torch.autograd.grad(result.sin().sum(), operands)
    assert frit.stats().arena_bytes + sum(x.nbytes for x in saved) < 5800 * 5800 * 4
    expected = torch.autograd.grad(attend(*operands).sin().sum(), operands)
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


def test_a_retained_graph_survives_the_freeing_of_saved_tensors() -> None:
    model = nn.Sequential(*(each for _ in range(3) for each in (nn.Linear(600, 600), nn.Tanh())))
    x, weights = torch.randn(500, 600), list(model.parameters())
    loss = compile_whole(model)(x).mean()
    expected = torch.autograd.grad(model(x).mean(), weights)
    for retain in (True, False):
        got = torch.autograd.grad(loss, weights, retain_graph=retain)
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-8)


def test_foreach_ops_take_lists_numbers_and_tensors() -> None:
    def fn(a: Tensor, b: Tensor, factor: Tensor) -> object:
        both, swapped = [a, b], [a.flip(0), b.flip(0)]
        return (
            torch._foreach_add(both, swapped, alpha=2),
            torch._foreach_sub(both, [1, 2.5]),
            torch._foreach_mul(both, factor),
            torch._foreach_pow(2, both),
            torch._foreach_clamp_min(both, 0.5),
            torch._foreach_addcdiv(both, swapped, both, [0.5, -2]),
            torch._foreach_norm(both, 1),
            torch.ops.aten._foreach_max(both),
        )

    check(fn, torch.randn(4, 5), torch.randn(9, dtype=torch.float64), torch.tensor(1.5))


@pytest.mark.cpu_only
def test_two_ranks_average_their_gradients(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    example = Path(__file__).parents[2] / "examples/ddp/train.py"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*torchrun, *loopback, example], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("gradient error") == 10
    assert "launched 0 kernels" not in result.stdout

"""Products, convolutions and attention, at sizes where tiles and packing come in."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

import frit
from support import check, compile_whole, leaf


@pytest.mark.parametrize(("queries", "keys"), [(1100, 1100), (900, 1500)])
def test_the_gradients_of_long_causal_attention_need_no_scores(queries: int, keys: int) -> None:
    def function(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    q, k, v = leaf(1, 16, queries, 16), leaf(1, 16, keys, 16), leaf(1, 16, keys, 16)
    check(function, q, k, v, rtol=1e-4, atol=2e-5)
    assert frit.stats().arena_bytes < 16 * queries * keys


def test_attention_in_float64_keeps_its_faintest_weights() -> None:
    q = torch.ones(1, 1, 1, 1, dtype=torch.float64)
    k = torch.tensor([0, -100], dtype=torch.float64).view(1, 1, 2, 1)
    check(
        F.scaled_dot_product_attention, q, k, torch.ones_like(k).requires_grad_(), rtol=1e-9, atol=0
    )


def test_a_wide_convolution_and_its_gradients() -> None:
    def function(x: Tensor, weight: Tensor) -> Tensor:
        return F.conv2d(x, weight / 20, padding=1).tanh()

    check(function, leaf(2, 48, 17, 16), leaf(50, 48, 3, 3), rtol=1e-4, atol=2e-5)


@torch.no_grad()
def test_a_frozen_network_packs_its_weights_once() -> None:
    model = nn.Sequential(
        *(nn.Conv2d(3, 56, 5, 2, 2), nn.BatchNorm2d(56), nn.Hardswish(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(56, 48, 3, padding=1), nn.ReLU(), nn.Conv2d(48, 48, 5, 2, 2, groups=48)),
        *(nn.Conv2d(48, 21, 1), nn.Flatten(2), nn.Linear(56, 35)),
    ).eval()
    compiled = compile_whole(model, options={"freezing": True})
    launches = []
    for _ in range(2):
        x = torch.randn(1, 3, 61, 53)
        before = frit.stats().kernels_launched
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-5)
        launches.append(frit.stats().kernels_launched - before)
    assert launches[1] <= launches[0] - 4

"""Extreme values give eager's answers, and values that eager refuses are refused."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

import frit
from support import check, check_call, compile_whole, leaf


@pytest.mark.parametrize("value", [1e37, math.inf, 0.0])
@pytest.mark.parametrize("keys", [64, 5000])
def test_a_faint_weight_counts(value, keys):
    scores, values = torch.full((300, keys), -84.0), torch.zeros(keys, 24)
    scores[:, -1], values[0], values[1] = 0, value, 1
    check(lambda s, v: s.softmax(-1) @ v, scores, values, rtol=1e-4, atol=0)


@pytest.mark.parametrize("spoilt", range(4))
def test_a_spelled_out_mask_hides_no_nan_from_results_or_gradients(spoilt):
    def attend(q, k, v, gain):
        later = torch.ones(600, 600, dtype=torch.bool).triu(1)
        return (q @ k.mT).masked_fill(later, -math.inf).softmax(-1) @ v * gain

    operands = [leaf(2, 600, 16) for _ in range(4)]
    with torch.no_grad():
        operands[spoilt][0, 590 if spoilt in (1, 2) else 3, 1] = math.nan
    check(attend, *operands, rtol=1e-3, atol=1e-4)


def test_is_causal_ignores_the_unused_end_of_a_cache():
    q, k, v = torch.randn(1, 2, 40, 16), torch.randn(1, 2, 300, 16), torch.randn(1, 2, 300, 16)
    k[:, :, 40:], v[:, :, 40:] = math.nan, math.inf

    def attend(*operands):
        return F.scaled_dot_product_attention(*operands, is_causal=True)

    torch.testing.assert_close(
        compile_whole(attend)(q, k, v), attend(q, k[:, :, :40], v[:, :, :40])
    )


def test_a_convolution_keeps_an_outlier_in_its_windows():
    x = torch.rand(1, 64, 20, 20)
    x[0, 5, 7, 7], x[0, 9, 15, 2] = 1e30, math.inf
    check(lambda x, w: F.conv2d(x, w, padding=1), x, torch.rand(64, 64, 3, 3), rtol=1e-4, atol=0)


@pytest.mark.parametrize("rows", [3, 40_000])
def test_16_bit_scatters_sum_in_float32(rows):
    def scatter(table, at):
        picked = table.index_select(0, at) + table.gather(0, at[:, None].expand(-1, 8))
        return picked.sum(), table.detach().index_add(0, at, torch.ones_like(picked))

    table = torch.zeros(rows, 8, dtype=torch.bfloat16, requires_grad=True)
    total, counts = compile_whole(scatter)(table, torch.ones(1024, dtype=torch.long))
    total.backward()
    assert counts[:, 0].nonzero().tolist() == [[1]]
    assert (counts[1, 7].item(), table.grad[1, 7].item()) == (1024, 2048)


REFUSED = {
    "floor_divide": lambda x: 7 // x.long(),
    "trunc": lambda x: torch.div(x.int() + 5, x.int(), rounding_mode="trunc"),
    "remainder": lambda x: torch.remainder(7, x.long()),
    "fmod": lambda x: torch.fmod(x.long() + 5, x.long()),
    "bernoulli": lambda x: torch.bernoulli(x - 0.5),
    "bernoulli_": lambda x: torch.empty_like(x).bernoulli_(x - 0.5),
    "normal": lambda x: torch.normal(1.0, x - 0.5),
    "index": lambda x: x[(1 - x.long()) * 9],
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(x - 0.5, x),
    "binary_cross_entropy_target": lambda x: F.binary_cross_entropy(x / 2, x - 0.5),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_call_writes_nothing(name):
    def function(x, total, cache):
        result = REFUSED[name](x)
        total += 1
        cache[torch.arange(2) * 3] = 5.0
        return result

    compiled, total, cache = compile_whole(function), torch.zeros(4), torch.zeros(100)
    for run in (function, compiled):
        with pytest.raises(frit.Error if run is compiled else (RuntimeError, IndexError)):
            run(torch.tensor([1.0, 0.0, 1.0]), total, cache)
        assert not total.any()
        assert not cache.any()
    compiled(torch.ones(3), total, cache)
    assert (total.sum().item(), cache.sum().item()) == (4, 10)


def test_attention_of_any_length_and_few_key_heads_keeps_no_scores():
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    for dynamic in (False, True):
        compiled = compile_whole(attend, dynamic=dynamic)
        for length in (70, 2000):
            q, k, v = leaf(1, 6, length, 16), leaf(1, 2, length, 16), leaf(1, 2, length, 16)
            check_call(compiled, attend, q, k, v, rtol=1e-3, atol=1e-4)
        assert frit.stats().arena_bytes < 4 * length * length


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.masked_fill(x > 0, -1e9),
        lambda x: F.pad(x, (1, 1), value=1e9),
        lambda x: x.add(x, alpha=1e9),
        lambda x: torch.full_like(x, 300, dtype=torch.int8),
        lambda x: (torch._assert_async((x > 100).all()), x + 1)[1],
    ],
)
def test_numbers_and_assertions_that_eager_refuses(function):
    for run in (function, compile_whole(function)):
        with pytest.raises(RuntimeError, match=r"overflow|assertion has failed|nonzero"):
            run(torch.ones(3, 4, dtype=torch.half))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{"scale_factor": 1.5}, {"scale_factor": (1.05, 0.7)}, {"size": (9, 5), "align_corners": True}],
)
def test_linear_resizing_beside_extremes(settings, dynamic):
    def resize(x):
        return F.interpolate(x, mode="bilinear", **settings)

    x = torch.randn(2, 3, 9, 20)
    x[0, 0, 3, 3], x[1, 1, 4, 8], x[1, 1, 4, 9] = math.inf, 3e38, -2e38
    check_call(
        compile_whole(resize, dynamic=dynamic), resize, x.requires_grad_(), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_sample_outside_the_image_reads_no_pixel(mode, padding):
    def sample(x, grid):
        return [F.grid_sample(x, grid, mode, padding, aligns) for aligns in (False, True)]

    x, grid = torch.randn(2, 3, 6, 7), torch.randn(2, 9, 9, 2) * 2
    x[0, :, 0, 0], grid[1, 2, 2, 0] = math.inf, math.nan
    check(sample, x, grid, rtol=1e-4, atol=1e-4)


def test_a_large_identity():
    check(lambda x: torch.eye(300, 260) + x, torch.ones(260))

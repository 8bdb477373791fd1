"""Ops that have several ways to run, at the sizes that take each."""

import pytest
import torch
from torch.nn import functional

import frit
from support import check, check_call, compile_whole, leaf


def _keys(kind, count):
    wide = torch.randint(-(2**62), 2**62, (3, count)) * 2
    return {
        "float32": torch.randn(3, count).round(decimals=2),
        "float64": 1 + torch.randn(3, count, dtype=torch.float64) * 1e-12 + (wide % 7 == 0) * 1e9,
        "wide": wide,
        "few": wide % 3,
        "falling": torch.arange(3 * count, 0, -1).reshape(3, count),
        "equal": torch.zeros(3, count),
    }[kind]


@pytest.mark.parametrize("kind", ["float32", "float64", "wide", "few", "falling", "equal"])
def test_ranks_agree_with_a_stable_sort(kind):
    def function(x):
        k = x.shape[1] // 3 + 1
        picks = x.topk(2, largest=False), x.topk(k, largest=False), x.kthvalue(k), x.median(1)
        return x.argsort(stable=True), *(each.indices for each in picks), x.nanmedian(1).indices

    compiled = compile_whole(function, dynamic=True)
    for count in (4, 32, 33, 700, 5001, 70000):
        x = _keys(kind, count)
        order, k, middle = x.argsort(stable=True), count // 3 + 1, (count - 1) // 2
        want = order, order[:, :2], order[:, :k], order[:, k - 1], *[order[:, middle]] * 2
        torch.testing.assert_close(compiled(x), want)


WRITES = {
    "select": lambda c, at, x: c[1].index_copy_(1, at, x),
    "slices": lambda c, at, x: c[0, :, 8:].__setitem__((slice(None), at - 2), x),
    "steps": lambda c, at, x: c[1, :, 1::2].index_add_(1, at, x),
    "permuted": lambda c, at, x: c[0].transpose(0, 1).index_copy_(0, at, x.transpose(0, 1)),
    "paged": lambda c, at, x: c[1].view(-1, 16).index_copy_(0, at + 4090, x[0]),
    "heads": lambda c, at, x: c.view(2, 4, -1, 2, 8)[0].index_copy_(1, at, x.view(4, 2, 2, 8)),
    "item": lambda c, at, x: c[0].narrow(1, at[0].item() - 9, 1).copy_(x[:, :1]),
    "element": lambda c, at, x: c[0].__setitem__((slice(None), at[1] - 4094), x[:, 0]),
    "range": lambda c, at, x: c[1, :, 5:7].copy_(x),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_through_a_view_copies_no_cache(name, dynamic):
    def function(cache, at, x):
        WRITES[name](cache, at, x)
        return cache[:, :, :16].sum(1)

    compiled = compile_whole(function, dynamic=dynamic)
    cache, x = torch.randn(2, 4, 4096, 16), torch.randn(4, 2, 16)
    check_call(compiled, function, cache, torch.tensor([7, 1]), x)
    assert frit.stats().arena_bytes < cache.nbytes // 100


def test_an_index_stays_within_the_view_that_is_written():
    compiled = compile_whole(lambda c, at, x: c[:4].view(8, 2).index_copy_(0, at, x).sum())
    cache = torch.zeros(8, 4)
    with pytest.raises(IndexError, match="index 8"):
        compiled(cache, torch.tensor([8]), torch.ones(1, 2))
    assert not cache.any()


@pytest.mark.parametrize("padding", [None, -2])
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_bags_of_equal_length(mode, padding):
    def function(indices, table, weights):
        weights = weights if mode == "sum" else None
        return functional.embedding_bag(
            indices, table, mode=mode, per_sample_weights=weights, padding_idx=padding
        )

    indices = torch.randint(6, (5, 7)).index_fill(0, torch.tensor(1), 4)
    check(function, indices, leaf(6, 20), leaf(5, 7))


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("error::frit.FallbackWarning")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_a_faster_library_runs_with_no_warning_unless_it_is_forbidden(setting, monkeypatch):
    monkeypatch.setenv("FRIT_FALLBACK", setting)
    before = frit.stats().fallback_ops
    indices, offsets = torch.randint(6, (9,)), torch.tensor([0, 2, 2, 7])
    table = torch.randint(9, (6, 20)).bfloat16().requires_grad_()
    check(lambda *args: functional.embedding_bag(*args, mode="sum"), indices, table, offsets)
    assert frit.stats().fallback_ops - before == 2 * int(setting)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("sizes", "kernel", "stride", "padding", "extra"),
    [
        ([20, 23], (4, 6), (2, 3), (1, 0), (1, 2)),
        ([3], 80, 4, 38, 0),
        ([20, 3], (4, 1), (2, 1), 1, 0),
    ],
)
def test_a_transposed_convolution_by_phases(sizes, kernel, stride, padding, extra, dynamic):
    convolve = getattr(functional, f"conv_transpose{len(sizes)}d")

    groups = 2 if len(sizes) == 1 else 1

    def function(x, weight, bias):
        return convolve(x, weight, bias, stride, padding, extra, groups=groups)

    weight = leaf(4, 3, *([kernel] if len(sizes) == 1 else kernel))
    compiled = compile_whole(function, dynamic=dynamic)
    check_call(
        compiled, function, leaf(2, 4, *sizes), weight, leaf(3 * groups), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("scale", [2.0, (4.0, 2.0), 3.0])
def test_nearest_pixels_repeat(scale):
    x = torch.randn(2, 3, 5, 4).contiguous(memory_format=torch.channels_last).requires_grad_()
    check(lambda x: functional.interpolate(x, scale_factor=scale), x)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_keeps_an_infinity_in_its_windows(mode):
    def function(x):
        return functional.interpolate(x, (7, 9), mode=mode, antialias=True)

    check(function, leaf(1, 2, 30, 67))
    x = torch.randn(1, 2, 30, 67)
    x[0, 0, 22, 50] = torch.inf
    assert compile_whole(function)(x).isfinite().equal(function(x).isfinite())

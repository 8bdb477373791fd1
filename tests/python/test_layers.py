"""Products, convolutions, pooling, normalizations and attention: values and gradients."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from support import check, leaf

# Sums of hundreds of products of unit size, added in another order than eager's.
SUMS = {"rtol": 1e-5, "atol": 1e-4}


def test_matrix_products() -> None:
    def fn(a: Tensor, b: Tensor, bias: Tensor, batch: Tensor, vector: Tensor) -> object:
        return (
            a @ b,
            torch.addmm(bias, a, b, beta=0.5, alpha=-2),
            torch.baddbmm(bias, batch, b.expand(3, -1, -1), alpha=0.25),
            torch.addbmm(bias, batch, b.expand(3, -1, -1)),
            torch.addmv(bias, b.T, vector),
            a @ vector,
            vector @ vector,
        )

    check(fn, leaf(7, 19), leaf(19, 10), leaf(10), leaf(3, 7, 19), leaf(19))


def test_zero_beta_ignores_nan_and_an_empty_sum_is_zero() -> None:
    def fn(nan: Tensor, a: Tensor, b: Tensor) -> object:
        return torch.addmm(nan, a, b, beta=0), torch.addmm(b[0], a[:, :0], b[:0])

    check(fn, torch.full((6,), math.nan), torch.randn(5, 3), torch.randn(3, 6))


@pytest.mark.cpu_only
def test_integer_products() -> None:
    def fn(a: Tensor, b: Tensor) -> object:
        return torch.addmm(b[0], a, b, beta=2, alpha=3), torch._int_mm(a.char(), b.char())

    check(fn, torch.randint(-100, 100, (17, 8)), torch.randint(-100, 100, (8, 16)))


CONVOLUTIONS = {
    "padded": (F.conv2d, (2, 5, 7, 9), (6, 5, 3, 3), {"padding": 1}),
    "stride leaves a remainder": (F.conv2d, (2, 5, 10, 9), (6, 5, 3, 4), {"stride": (2, 3)}),
    "stride beyond the kernel": (F.conv2d, (2, 5, 8, 7), (6, 5, 1, 2), {"stride": 3}),
    "patches": (F.conv2d, (2, 3, 8, 12), (6, 3, 4, 4), {"stride": 4}),
    "depthwise": (F.conv2d, (2, 6, 9, 9), (6, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 6}),
    "dilated groups": (F.conv1d, (2, 4, 20), (6, 2, 3), {"stride": 2, "dilation": 3, "groups": 2}),
    "padding beyond the kernel": (F.conv3d, (1, 2, 3, 4, 5), (6, 2, 2, 1, 3), {"padding": 2}),
    "transposed": (
        F.conv_transpose2d,
        (2, 4, 5, 4),
        (4, 3, 3, 4),
        {"stride": (2, 3), "padding": 1, "output_padding": (1, 2), "groups": 2},
    ),
    "output padding beyond the stride": (
        F.conv_transpose1d,
        (2, 5, 7),
        (5, 6, 3),
        {"dilation": 3, "output_padding": 2},
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name: str) -> None:
    convolve, image, kernel, settings = CONVOLUTIONS[name]
    check(lambda *args: convolve(*args, **settings), leaf(*image), leaf(*kernel), leaf(6), **SUMS)


def test_convolution_keeps_channels_last() -> None:
    image = torch.randn(2, 5, 6, 7).to(memory_format=torch.channels_last).requires_grad_()
    check(lambda x, w: F.conv2d(x, w, padding=1).relu(), image, leaf(8, 5, 3, 3), **SUMS)


def test_max_pooling() -> None:
    def fn(x: Tensor) -> object:
        return (
            *F.max_pool2d(x, 3, 2, 1, return_indices=True),
            *F.max_pool2d(x, (2, 3), (3, 2), dilation=2, ceil_mode=True, return_indices=True),
            *F.max_pool3d(x, 2, padding=1, return_indices=True),
            *F.adaptive_max_pool2d(x, (4, 5), return_indices=True),
            *F.adaptive_max_pool3d(x, (2, 3, 12), return_indices=True),
        )

    check(fn, leaf(2, 3, 9, 10))


def test_max_pooling_picks_the_last_nan_or_the_first_maximum() -> None:
    x = torch.randint(3, (3, 6, 6)).float()
    x[1] = -math.inf
    x[2, 1, 1] = x[2, 2, 2] = math.nan
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


def test_average_pooling() -> None:
    def fn(x: Tensor) -> object:
        return (
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 4, 3, padding=1, ceil_mode=True),
            F.avg_pool2d(x, 3, (1, 2), padding=1, ceil_mode=True, count_include_pad=False),
            F.avg_pool3d(x, 2, 1, divisor_override=3),
            F.adaptive_avg_pool2d(x, (4, 6)),
            F.adaptive_avg_pool3d(x, (2, 13, 5)),
        )

    check(fn, leaf(2, 3, 9, 12))


def test_softmax() -> None:
    def fn(x: Tensor, single: Tensor) -> object:
        return x.softmax(-1), x.softmax(0), x.log_softmax(1), single.softmax(0)

    check(fn, leaf(3, 5, 21), leaf())


def test_layer_and_group_norm() -> None:
    def fn(x: Tensor, weight: Tensor, bias: Tensor, gain: Tensor) -> object:
        return (
            F.layer_norm(x + 10, (5, 7), weight, bias),
            F.layer_norm(x, x.shape),
            F.group_norm(x, 2, gain, gain.cos()),
            F.group_norm(x[:, :, 0, 0], 2),
            F.instance_norm(x, weight=gain),
        )

    check(fn, leaf(3, 6, 5, 7), leaf(5, 7), leaf(5, 7), leaf(6))


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_and_its_running_statistics(training: bool) -> None:
    def fn(x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> object:
        return F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.3)

    check(fn, leaf(4, 6, 3, 5), leaf(6), leaf(6), torch.randn(6), torch.rand(6) + 0.5)


def test_attention_with_causal_and_shared_heads() -> None:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> object:
        return (
            F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
            F.scaled_dot_product_attention(q[:, :2], k, v, scale=0.1).transpose(1, 2).flatten(2),
        )

    check(fn, leaf(2, 6, 9, 8), leaf(2, 2, 11, 8), leaf(2, 2, 11, 8))


def test_attention_gives_zero_for_a_fully_masked_row() -> None:
    def fn(q: Tensor, k: Tensor, v: Tensor, keep: Tensor, bias: Tensor) -> object:
        return (
            F.scaled_dot_product_attention(q, k, v, keep),
            F.scaled_dot_product_attention(q, k, v, bias),
            # With three axes PyTorch writes attention out, around a softmax of its own.
            F.scaled_dot_product_attention(q[0], k[0], v[0], keep),
        )

    keep, bias = torch.rand(9, 11) < 0.6, torch.randn(2, 1, 9, 11)
    keep[4], bias[1, 0, 2] = False, -math.inf
    check(fn, leaf(2, 3, 9, 8), leaf(2, 3, 11, 8), leaf(2, 3, 11, 8), keep, bias)


@pytest.mark.cpu_only
@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize("values", [1, 4])
def test_attention_with_fewer_values_than_keys_is_left_to_pytorch(values: int) -> None:
    check(F.scaled_dot_product_attention, leaf(1, 2, 3, 8), leaf(1, 2, 7, 8), leaf(1, 2, values, 8))


@pytest.mark.cpu_only
def test_attention_returns_the_logsumexp_of_its_scores() -> None:
    def fn(q: Tensor, k: Tensor, mask: Tensor) -> object:
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, k, attn_mask=mask)

    mask = torch.randn(5, 7)
    mask[3] = -math.inf
    check(fn, torch.randn(1, 2, 5, 8), torch.randn(1, 2, 7, 8), mask)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_resizing(mode: str) -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return (
            F.interpolate(x, (3, 13), mode=mode, antialias=True),
            F.interpolate(x, (7, 4), mode=mode, antialias=True, align_corners=True),
            F.interpolate(x, scale_factor=(0.6, 0.15), mode=mode, antialias=True),
            F.interpolate(x, scale_factor=(1.1, 2.0), mode=mode, antialias=True),
        )

    check(function, leaf(2, 2, 7, 9))


@pytest.mark.cpu_only
def test_linear_resizing_copies_an_axis_that_keeps_its_size() -> None:
    check(lambda x: F.interpolate(x, scale_factor=1.2, mode="bilinear"), leaf(1, 2, 4, 9))

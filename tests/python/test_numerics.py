"""Kinds of wrong result that fusing and vectorizing compilers are prone to."""

import pytest
import torch
from torch import Tensor
from torch.nn import functional

from support import check, check_call, compile_whole, leaf

INF, NAN = torch.inf, torch.nan


def assert_same_bits(function: object, x: Tensor) -> None:
    """Equal, with the same signs of zeros."""
    for got, want in zip(compile_whole(function)(x), function(x), strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(got.signbit()[want == 0], want.signbit()[want == 0])


def test_spare_lanes_take_no_part_in_extrema_or_divisions() -> None:
    def function(positive: Tensor, negative: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
        extrema = positive.amin(-1), positive.argmin(-1), negative.amax(), negative.argmax(-1)
        return *extrema, a // b, a % b, a.int() // b.int()

    positive = torch.randint(5, 255, (2, 45), dtype=torch.uint8)
    negative = torch.randint(-120, -5, (2, 45), dtype=torch.int8)
    check(function, positive, negative, torch.randint(500, (3, 13)), torch.randint(1, 9, (13,)))


def test_padding_applies_to_results_and_not_to_what_they_are_made_from() -> None:
    def function(x: Tensor, single: Tensor) -> tuple[Tensor, ...]:
        edges = (1, 3, 2, 0)
        after, before = functional.pad(x.exp(), edges), functional.pad(x, edges).cos()
        stretched = functional.pad(single.expand(2, 5), edges, value=7.0)
        return after, after.sum(0), before, stretched, functional.pad(single, (9, 12)) - 1

    check(function, torch.randn(4, 19), torch.full((1, 1), 3.0))


def test_nan_wins_extrema_and_the_first_of_a_tie_does() -> None:
    x = torch.rand(5, 37)
    x[0, 36] = x[1, 0] = NAN
    x[2, [3, 11, 35]] = 2.0
    x[3, [8, 9]] = -2.0
    x[4] = INF
    check(lambda x: (*x.min(1), x.argmax(1), x.amax(1)), x)


def test_arithmetic_identities_keep_signed_zeros_and_nan() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return x + 0.0, 0.0 - x, -x, x * 0, x - x, x / x, 1 / (x.ceil() + torch.zeros_like(x))

    assert_same_bits(function, torch.tensor([-0.0, 0.0, NAN, INF, -INF, -0.25, 4.0]).repeat(3))


def test_softmax_of_rows_that_are_masked_or_overflow() -> None:
    def function(x: Tensor, scale: Tensor, keep: Tensor) -> tuple[Tensor, ...]:
        logits = torch.where(keep, x * scale, -INF)
        return logits.softmax(1), logits.log_softmax(1)

    keep = torch.arange(50) < torch.tensor([[0], [1], [43], [50], [50]])
    scale = torch.tensor([[1.0], [1.0], [1.0], [3e38], [1e30]])
    check(function, torch.randn(5, 50) * 3, scale, keep)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_division_of_negative_integers_by_constants(dtype: torch.dtype) -> None:
    def function(n: Tensor) -> list[Tensor]:
        forms = torch.floor_divide, torch.remainder, torch.fmod
        truncated = [torch.div(n, by, rounding_mode="trunc") for by in (4, -16, 5)]
        return [n >> 2, *truncated, *(form(n, by) for form in forms for by in (4, -16, 5))]

    check(function, torch.arange(-35, 36, dtype=dtype))


def test_narrow_types_wrap_and_round_inside_a_kernel() -> None:
    def function(a: Tensor, wide: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        wrapped = (a * a).long(), (a + 200) // 7, (3 - a).float(), wide.to(torch.int8).long()
        return *wrapped, x.half().float() - x, x.bfloat16().float() - x

    halfway = 2 + torch.arange(1, 8) * torch.tensor([[2.0**-7], [2.0**-10]])
    a = torch.arange(0, 256, 5, dtype=torch.uint8)
    check(function, a, torch.arange(-900, 900, 41), halfway, rtol=0, atol=0)


def test_long_sums_stay_accurate() -> None:
    x = 0.3 + torch.rand(700_000, 3) / 4096
    total, columns = compile_whole(lambda x: (x.sum(), x.mean(0)))(x)
    torch.testing.assert_close(total, x.double().sum().float())
    torch.testing.assert_close(columns, x.double().mean(0).float(), rtol=2e-6, atol=0)


def test_running_sums_pass_through_infinities() -> None:
    x = torch.rand(3, 600)
    x[0, 0] = x[1, 77] = x[2, 200] = -INF
    x[2, 590] = INF
    check(lambda x: (x * 2).cumsum(-1), x)


def test_empty_and_zero_dimensional_tensors() -> None:
    def function(legacy: Tensor, empty: Tensor, x: Tensor, s: Tensor) -> tuple[Tensor, ...]:
        identities = empty.sum(0), empty.prod(0), empty.bool().any(0), empty.bool().all()
        return torch.cat([empty.sin(), legacy, x]) * s, *identities, empty + s, s.exp(), s.sum()

    check(function, torch.zeros(0), torch.zeros(0, 4), torch.randn(2, 4), torch.tensor(1.5))


def test_negative_and_repeated_indices_with_their_gradients() -> None:
    def function(x: Tensor, rows: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return x[rows].sin(), torch.index_put(x, [rows], y, accumulate=True)

    check(function, leaf(4, 7), torch.tensor([-1, 3, 0, -4, 3, 1]), leaf(6, 7))


def test_an_expanded_axis_counts_at_its_full_length() -> None:
    def function(x: Tensor, s: Tensor) -> tuple[Tensor, ...]:
        return x.sum(0), x.sum(1), x.var(0), s.prod(0), s.sum(), (x * s).mean()

    check(function, torch.randn(9).expand(4, 9), torch.tensor(1.25).expand(4, 9))


def test_windows_that_hang_over_the_edge_and_resizing_to_one_pixel() -> None:
    def function(x: Tensor) -> list[Tensor]:
        pooled = [
            functional.avg_pool2d(x, 3, 2, padding, True, counted)
            for padding, counted in ((0, True), (1, True), (1, False))
        ]
        resized = [
            functional.interpolate(x, size, mode="bilinear", align_corners=aligned)
            for size, aligned in (((1, 5), False), ((7, 1), True))
        ]
        return pooled + resized

    check(function, leaf(1, 2, 8, 10))


def test_a_scale_after_a_linear_layer_covers_the_bias_but_not_the_residual() -> None:
    def function(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return x + 0.3 * functional.linear(x, weight, bias)

    check(function, torch.randn(5, 17), torch.randn(17, 17), torch.randn(17))


def test_an_overwritten_slice_gets_no_gradient() -> None:
    check(lambda x, y: torch.slice_scatter(x, y, 0, 1, 8, 2).sum(0), leaf(9, 4), leaf(4, 4))


def test_reductions_follow_the_length_of_each_call() -> None:
    def function(x: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        return x[rows].mean(0), x[rows].amin(0)

    compiled = compile_whole(function)
    for length in (1, 3, 40, 2, 1):
        check_call(compiled, function, torch.randn(6, 5), torch.randint(6, (length,)))

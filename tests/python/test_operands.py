"""Operands whose shape, dtype or value eager reads in a way of its own, or refuses."""

from collections.abc import Callable

import pytest
import torch
from torch import Tensor
from torch.nn import functional

from support import check, compile_whole, leaf


@pytest.mark.cpu_only
@pytest.mark.parametrize("training", [False, True])
def test_gains_count_by_channel_whatever_their_shape(training: bool) -> None:
    def function(x: Tensor, gain: Tensor, shift: Tensor, mean: Tensor) -> tuple[Tensor, ...]:
        return (
            functional.batch_norm(x, mean, mean.exp(), gain, shift, training),
            functional.batch_norm(x, None, None, shift, gain, True),
            torch._weight_norm(x, gain.flatten(), 0),
            torch._weight_norm(x, gain, 2),
        )

    check(function, torch.randn(4, 4, 4), torch.randn(4, 1), torch.randn(2, 2), torch.randn(4))


def test_losses_have_eagers_shape_and_dtype() -> None:
    def function(x: Tensor, labels: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        return (
            functional.multilabel_margin_loss(x, labels, reduction="none"),
            functional.binary_cross_entropy(x, x.flip(0), weight),
        )

    check(function, torch.rand(4), torch.tensor([3, 0, -1, 1]), torch.rand(4, dtype=torch.float64))


REFUSED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "product of two dtypes": lambda x, at: x @ x.double(),
    "unused bias": lambda x, at: torch.addmm(x[:3, :3], x, x, beta=0),
    "wide gain": lambda x, at: functional.layer_norm(x, (4,), x[0].double()),
    "narrow rows": lambda x, at: x.index_reduce(0, at, x[:2, :1], "amax"),
    "rows of another dtype": lambda x, at: x.index_add(0, at, x[:2].double()),
    "one value to put": lambda x, at: x.put(at, x[0, :1]),
    "short mask": lambda x, at: x.index_put((at[:1] > 0,), x[0]),
    "long slice": lambda x, at: torch.slice_scatter(x, x[:3], 0, 0, 2),
    "short diagonal": lambda x, at: torch.diagonal_scatter(x, x[0, :3]),
    "matrix of bounds": lambda x, at: torch.bucketize(x, x),
    "few labels": lambda x, at: functional.nll_loss(x.view(2, 2, 2, 2), at.view(2, 1, 1)),
    "wide weights": lambda x, at: functional.binary_cross_entropy_with_logits(x[0], x[1], x),
    "late offset": lambda x, at: functional.embedding_bag(at, x, at * 3),
}


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_is_refused(name: str) -> None:
    for run in (REFUSED[name], compile_whole(REFUSED[name])):
        with pytest.raises((RuntimeError, IndexError)):
            run(torch.randn(4, 4), torch.tensor([0, 1]))


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_floats_meet_single_numbers_as_in_eager(dtype: torch.dtype) -> None:
    def function(x: Tensor, y: Tensor, single: Tensor) -> list[Tensor]:
        results = [torch.add(x, y, alpha=3.3), torch.rsub(x, 0.7, alpha=0.3), x + 2051, x**3, x**-2]
        for n in (3.3, single):
            results += [x + n, n - x, x * n, n * x, x / n, torch.div(n, x), x % n, x < n]
            results += [x.abs() ** n, n**x, x // n, torch.div(x, n, rounding_mode="trunc")]
        return results

    # Whole vectors, since eager rounds `alpha * y` in the elements that are left over.
    x, y = (torch.randn(2, 256) * 3).to(dtype)
    check(function, x, y, torch.tensor(0.7), rtol=0, atol=0)


def test_a_scaled_product_does_not_overflow_on_the_way() -> None:
    x = torch.full((5,), 300, dtype=torch.float16)
    check(lambda total, x: total.addcmul_(x, x, value=0.001), torch.ones_like(x), x)


def test_powers_of_bools() -> None:
    def function(x: Tensor) -> list[Tensor]:
        return [x**False, x**True + x, x**2, *torch._foreach_pow([x, ~x], [True, False])]

    check(function, torch.tensor([True, False]))


def test_gradients_at_nan_and_at_kinks() -> None:
    def function(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return functional.hardshrink(x), functional.smooth_l1_loss(y, y.new_zeros(6), beta=0.5)

    x = torch.tensor([torch.nan, 0.5, -0.5, 0, torch.inf, -2], requires_grad=True)
    check(function, x, x.detach().clone().requires_grad_())
    check(lambda x, y: functional.smooth_l1_loss(x, y, reduction="none"), leaf(3, 4), leaf(3, 4))

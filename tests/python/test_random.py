"""Random ops. The seed is fixed, so the statistical checks give one answer."""

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import frit
from support import check_call, compile_whole, leaf

COUNT = 20_000


def _draws(x: Tensor) -> dict[str, Tensor]:
    return {
        "rand": torch.rand(COUNT),
        "rand_like": torch.rand_like(x, dtype=torch.float64),
        "randn": torch.randn(COUNT),
        "randn_like": torch.randn_like(x, dtype=torch.bfloat16),
        "randint": torch.randint(7, (COUNT,)),
        "randint low": torch.randint(-3, 4, (COUNT,), dtype=torch.int8),
        "randint_like": torch.randint_like(x, 5),
        "randint_like low": torch.randint_like(x, 2, 5),
        "randperm": torch.randperm(COUNT),
        "uniform_": x.clone().uniform_(-2, 3),
        "normal": torch.normal(x * 9, x),
        "normal of a size": torch.normal(1.0, 2.0, (COUNT,)),
        "normal_": x.clone().normal_(4, 0.5),
        "log_normal_": x.clone().log_normal_(0, 0.5),
        "exponential_": x.clone().exponential_(3),
        "geometric_": x.clone().geometric_(0.3),
        "cauchy_": x.clone().cauchy_(1, 2),
        "bernoulli": torch.bernoulli(x),
        "bernoulli_": x.clone().bernoulli_(0.9),
        "bernoulli_ of a tensor": x.clone().bernoulli_(x[:1]),
        "dropout": functional.dropout(x.double(), 0.75),
        "dropout of all": functional.dropout(x, 1.0),
    }


def _distance(a: Tensor, b: Tensor) -> float:
    """The largest gap between the two empirical distribution functions."""
    a, b = a.double().sort().values, b.double().sort().values
    points = torch.cat([a, b])
    gaps = torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)
    return gaps.abs().max().item() / COUNT


def test_draws_have_eagers_dtypes_and_distributions() -> None:
    x = torch.full((COUNT,), 0.25)
    got, want = compile_whole(_draws)(x), _draws(x)
    limit = 2.2 * (2 / COUNT) ** 0.5  # Two samples of one distribution pass 9,999 times in 10,000.
    for name in want:
        assert got[name].dtype == want[name].dtype, name
        assert _distance(got[name], want[name]) < limit, name


def test_draws_differ_between_ops_and_calls_and_repeat_under_a_seed() -> None:
    compiled = compile_whole(lambda x: (functional.dropout(x.sin()), functional.dropout(x.sin())))
    x = torch.rand(200) + 1
    torch.manual_seed(5)
    before = frit.stats().kernels_launched
    first, second = compiled(x), compiled(x)
    assert frit.stats().kernels_launched - before == 2
    assert len({tuple(each.tolist()) for each in (*first, *second)}) == 4
    torch.manual_seed(5)
    torch.testing.assert_close([compiled(x), compiled(x)], [first, second], rtol=0, atol=0)


@pytest.mark.parametrize("where", ["nowhere", "inside", "outside"])
def test_the_backward_pass_uses_the_forward_mask(where: str) -> None:
    def layer(x: Tensor) -> Tensor:
        return functional.dropout(x.exp(), 0.3) * torch.rand_like(x)

    def checkpointed(function: object) -> object:
        return lambda x: checkpoint(function, x, use_reentrant=False)

    compiled = compile_whole(checkpointed(layer) if where == "inside" else layer)
    x = leaf(500)
    y = (checkpointed(compiled) if where == "outside" else compiled)(x)
    torch.rand(3)
    y.sum().backward()
    assert 100 < (y == 0).sum() < 200
    torch.testing.assert_close(x.grad, y)


def test_checkpointed_attention_with_symbolic_sizes() -> None:
    def attend(x: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True)

    compiled = compile_whole(lambda x: checkpoint(attend, x, use_reentrant=False), dynamic=True)
    check_call(compiled, attend, leaf(2, 3, 5, 8))


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_checkpointing_replays_an_op_that_pytorch_runs() -> None:
    def layer(x: Tensor) -> Tensor:
        return x.exp() * torch.poisson(torch.full_like(x, 4))

    x = leaf(50)
    y = compile_whole(lambda x: checkpoint(layer, x, use_reentrant=False))(x)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y)

"""Sizes and numbers that depend on the data. Nothing here may fall back, unless it says so."""

import pytest
import torch

import frit
from support import check, check_call, compile_whole, leaf


def _assigned(x):
    y = x.clone()
    y[x > 0] = x[x > 0].flip(0) * 2
    return y


FUNCTIONS = {
    "mask": lambda x: (x[x > 0].exp(), x[x > 0].sum() * x),
    "rows": lambda x: x[x[:, 0] > 0].softmax(-1) @ x.T,
    "columns": lambda x: x[:, x[0] > 0].tanh(),
    "assigned": _assigned,
    "nonzero": lambda x: (x.relu().nonzero() * 2, torch.where(x > 1)),
    "masked_select": lambda x: x.masked_select(x[0] > 0).sort()[0],
    "item": lambda x: (x * (x > 1).sum().item(), x.new_ones((x > 1).sum().item(), 2).cumsum(0)),
    "float": lambda x: x * x.detach().max().item(),
    "prefix": lambda x: x[: (x[:, 0] > 0).sum().item()].sin(),
    "unique": lambda x: x.detach().round().unique(return_inverse=True, return_counts=True),
    "runs": lambda x: (x > 0).unique_consecutive(return_inverse=True, return_counts=True),
    "bincount": lambda x: (x.relu().long().flatten().bincount(minlength=2), x + 1),
    "weights": lambda x: x[0].relu().long().bincount(x[1].detach()),
    "repeats": lambda x: x.repeat_interleave(x[:, 0].relu().long(), 0),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_compile_serves_every_count(name, dynamic):
    function = FUNCTIONS[name]
    compiled = compile_whole(function, dynamic=dynamic)
    check_call(compiled, function, (torch.randn(9, 7) + 1).requires_grad_(), strides=False)
    before = frit.stats().compile_seconds
    check_call(compiled, function, (torch.randn(9, 7) + 2).requires_grad_(), strides=False)
    assert frit.stats().compile_seconds == before
    few = torch.full((9, 7), -1.0)
    check_call(compiled, function, few.clone().requires_grad_(), strides=False)
    few[0, 0] = 1.5
    check_call(compiled, function, few.requires_grad_(), strides=False)


def test_experts_that_get_no_token():
    def function(x, chosen, weights):
        out = torch.zeros_like(x)
        for expert in range(3):
            rows = (chosen == expert).nonzero()[:, 0]
            out = out.index_add(0, rows, (x[rows] @ weights[expert]).tanh())
        return out

    compiled = compile_whole(function)
    for step, used in enumerate([3, 2, 2, 2]):
        before = frit.stats().compile_seconds
        chosen = (torch.arange(40) // (step + 5)) % used
        check_call(compiled, function, torch.randn(40, 8), chosen, torch.randn(3, 8, 8))
    assert frit.stats().compile_seconds == before


def test_a_view_from_the_data_of_an_input_that_is_written():
    def function(x, end):
        old = x[: end.item()].flip(0)
        x.add_(1)
        return old

    check(function, torch.randn(6), torch.tensor(4))


def test_checks_of_numbers_raise():
    def function(x, n):
        torch._check(n.item() == 3)
        return x * n.item()

    compiled = compile_whole(function)
    check_call(compiled, function, torch.randn(2), torch.tensor(3))
    with pytest.raises(RuntimeError):
        compiled(torch.randn(2), torch.tensor(4))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: (x - 1).bincount(), "negative"),
        (lambda x: x.repeat_interleave(x - 1), "negative"),
        (lambda x: x.repeat_interleave(x, output_size=5), "output_size"),
        (lambda x: x.index_put([x > 0], x[:2]), "number of values"),
    ],
)
def test_bad_counts_are_named(function, words):
    with pytest.raises(RuntimeError, match=words):
        compile_whole(function)(torch.arange(4))


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_kernels_go_on_after_a_size_that_pytorch_found():
    before = frit.stats().fallback_ops
    check(lambda x, y: (x.unique(dim=0) * y).sin(), torch.randint(2, (9, 2)), leaf(2))
    assert frit.stats().fallback_ops == before + 1


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [lambda x, m: x[m.nonzero().squeeze()].sum(0), lambda x, m: x[m].squeeze(0).softmax(0)],
)
def test_a_count_of_one_is_squeezed(function):
    compiled = compile_whole(function)
    for count in (2, 1):
        check_call(compiled, function, torch.randn(4, 3), torch.arange(4) < count)


def test_another_axis_is_squeezed_in_the_graph():
    check(lambda x: x.nonzero().squeeze(1) * 2, torch.arange(4) == 1)

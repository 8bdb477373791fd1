"""The ops that call inner graphs, none of which may fall back."""

import pytest
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

import frit
from support import check, check_call, compile_whole, leaf


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_branch_on_data(dynamic):
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, lambda y: y.cos() * x, (x * 2,)) + x

    def spelled_out(x):
        return ((x * 2).sin() if x.sum() > 0 else (x * 2).cos() * x) + x

    compiled = compile_whole(function, dynamic=dynamic)
    for rows, sign in [(5, 1), (5, -1), (7, -1)]:
        check_call(compiled, spelled_out, (torch.rand(rows, 3) * sign).requires_grad_())


def test_branches_whose_sizes_differ():
    def function(x):
        return torch.cond(x[0] > 0, lambda: x[:2] + 1, lambda: x[:5] * 2).cumsum(0)

    compiled = compile_whole(function)
    for x in (torch.rand(6), -torch.rand(6)):
        torch.testing.assert_close(compiled(x), (x[:2] + 1 if x[0] > 0 else x[:5] * 2).cumsum(0))


@pytest.mark.parametrize("first", [0, torch.tensor(0)])
def test_a_loop_of_any_length(first):
    def function(x, w, steps):
        def step(i, u):
            return i + 1, (u @ w).tanh() + i

        return torch.while_loop(lambda i, _: steps > i, step, (first, x))[1]

    def spelled_out(x, w, steps):
        for i in range(steps):
            x = (x @ w).tanh() + i
        return x.clone()

    compiled = compile_whole(function)
    for steps in (3, 0, 5):
        check_call(compiled, spelled_out, torch.randn(4, 6), torch.randn(6, 6), torch.tensor(steps))
    if torch.is_tensor(first):
        check_call(compiled, spelled_out, leaf(4, 6), leaf(6, 6), torch.tensor(3))


def test_scan_and_map():
    def function(h, xs, w):
        def step(h, x):
            h = (h @ w + x).tanh()
            return h, h.sum(0)

        return scan(step, h, xs), map_rows(lambda x: (x @ w).sin(), xs)

    def spelled_out(h, xs, w):
        sums = [(h := (h @ w + x).tanh()).sum(0) for x in xs]
        return (h, torch.stack(sums)), (xs @ w).sin()

    check_call(compile_whole(function), spelled_out, leaf(3, 4), leaf(5, 3, 4), leaf(4, 4))


def test_a_nested_region_is_compiled_once(monkeypatch):
    @torch.compiler.nested_compile_region
    def block(x, w):
        return x + (x @ w).tanh()

    def function(x, *weights):
        for w in weights:
            x = block(x, w)
        return x

    programs, make = [], frit._native.Program
    monkeypatch.setattr(
        frit._native, "Program", lambda *a, **k: programs.append(a) or make(*a, **k)
    )
    check(function, torch.randn(3, 8), *(torch.randn(8, 8) for _ in range(4)))
    assert len(programs) == 1
    check(function, leaf(3, 8), *(leaf(8, 8) for _ in range(4)), rtol=1e-4, atol=1e-5)


def test_a_counter_may_pass_the_range_that_the_body_checks():
    def function(x, rows):
        def double(i, x):
            y = x.clone()
            y[i] = y[i] * 2
            return i + 1, y

        return torch.while_loop(lambda i, _: i < rows, double, (0, x))[1]

    check_call(compile_whole(function), lambda x, _: x * 2, torch.randn(3, 4), torch.tensor(3))

"""One compile for every size."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import pytest
import torch
from torch import Tensor, fx, nn
from torch.nn import functional

import frit
from frit.torch import registry
from frit.torch.backend import backend
from frit.torch.runtime import call
from support import Function, check_call, compile_whole, leaf


def compiles(compiled: Function, function: Function, *args: Any, **settings: Any) -> bool:
    before = frit.stats().compile_seconds
    check_call(compiled, function, *args, **settings)
    return frit.stats().compile_seconds > before


def check_one_compile(function: Function, calls: Iterable[Sequence[Any]], **settings: Any) -> None:
    compiled = compile_whole(function, dynamic=True)
    first, *others = calls
    assert compiles(compiled, function, *first, **settings)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert not any(compiles(compiled, function, *args, **settings) for args in others)


def test_sizes_are_arguments_operands_and_results() -> None:
    def function(x: Tensor, count: int, shift: int) -> tuple[Any, ...]:
        rows = x.shape[0]
        y = torch.cat([x, x.sin()]).reshape(-1)[: rows + count] / rows**0.5
        steps = torch.arange(shift, shift + 3) * x[0, 0].mul(rows > count)
        return y + torch.arange(rows + count) * shift, steps, rows * count, rows / 4

    sizes = [(5, 7, 2, -9), (6, 4, 3, 0), (3, 9, 4, 1), (70, 33, 2, -(2**20))]
    check_one_compile(function, [(leaf(r, c), count, shift) for r, c, count, shift in sizes])


def test_arithmetic_on_sizes() -> None:
    def function(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        n, m = x.shape[0], y.shape[0]
        longer, shorter = torch.sym_max(n, m), torch.sym_min(n, m)
        filled = torch.full((longer, shorter), n % m), torch.ones(int(n * 1.5))
        return x[1::3].exp(), x[: n // 2].sum(), x[-3:] * 2, x.view(-1, 2).mean(1), *filled

    check_one_compile(function, [(leaf(n), leaf(m)) for n, m in ((12, 5), (8, 11), (100, 37))])


def test_a_tensor_compares_with_a_size() -> None:
    def function(x: Tensor, count: int) -> list[Tensor]:
        operands = x, x.half(), x.int(), x > 2, torch.arange(x.shape[0])
        tests = torch.lt, torch.le, torch.eq, torch.ne, torch.ge, torch.gt
        return [test(a, b) for test in tests for a in operands for b in (count, x.shape[0] / 2)]

    check_one_compile(function, [(torch.arange(n) * 0.5, k) for n, k in ((12, 3), (21, 7))])


def test_pieces_of_a_symbolic_size() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return x.sin().chunk(3)

    check_one_compile(function, [(leaf(rows),) for rows in (12, 20, 31)])


def test_a_size_stays_known_where_a_gradient_starts_at_it() -> None:
    def function(x: Tensor) -> Tensor:
        return x.chunk(3)[-1]

    check_one_compile(function, [(leaf(rows),) for rows in (12, 20, 31)])


def test_strides_offsets_views_and_updates_in_place() -> None:
    def function(x: Tensor, cache: Tensor, position: int) -> tuple[Tensor, ...]:
        cache[position : position + x.shape[0], : x.shape[1]] = x
        x.mul_(2)
        y = x.t().cos()
        return x.sum(0), x[1:], y, y[1:, ::2], cache[: position + 1].amax(0)

    check_one_compile(
        function,
        [
            (torch.randn(9, width)[start : start + rows, 2:9], torch.randn(20, width + 1), position)
            for width, start, rows, position in ((11, 2, 4, 3), (14, 3, 5, 9), (12, 1, 8, 2))
        ],
    )


def test_a_transformer_in_training() -> None:
    norm, project, embed = nn.LayerNorm(16), nn.Linear(16, 48), leaf(30, 16)

    def function(tokens: Tensor, table: Tensor) -> Tensor:
        x = table[tokens]
        q, k, v = project(norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return (x + y.transpose(1, 2).flatten(2)).mean(1)

    sizes = [(3, 9), (2, 2), (5, 70)]
    check_one_compile(function, [(torch.randint(30, size), embed) for size in sizes])


def test_images_of_any_size() -> None:
    convolve = nn.Conv2d(3, 4, 3, stride=2, padding=1)

    def function(x: Tensor) -> Tensor:
        return functional.max_pool2d(convolve(x), 3, 2, 1).mean((2, 3))

    check_one_compile(function, [(leaf(n, 3, h, w),) for n, h, w in ((2, 12, 17), (5, 31, 20))])


def test_a_float_is_an_argument() -> None:
    def function(x: Tensor, rate: float) -> Tensor:
        return x * rate + (1 - rate)

    check_one_compile(function, [(leaf(4), rate) for rate in (0.1, 0.2, -3e9)])


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_kernels_on_both_sides_of_a_fallback() -> None:
    def function(x: Tensor) -> Tensor:
        return torch.fft.rfft(x.sin(), x.shape[1] + 2).abs().sum(0) * x.shape[0]

    check_one_compile(
        function, [(torch.randn(size),) for size in ((3, 8), (7, 13))], rtol=1e-5, atol=1e-4
    )


def test_a_size_that_is_only_guarded_to_be_one_broadcasts() -> None:
    def function(x: Tensor, y: Tensor) -> Tensor:
        return x[::4] + y

    compiled = compile_whole(function, dynamic=True)
    for length, other in ((3, 5), (4, 6), (24, 6)):
        check_call(compiled, function, leaf(length), leaf(other))


def test_a_hook_may_change_symbolic_strides() -> None:
    def function(x: Tensor) -> Tensor:
        return x.sin()

    compiled = compile_whole(function, dynamic=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.t().contiguous().t(), lambda x: x):
        check_call(compiled, function, leaf(4, 9)[:, :6])


def test_no_guard_is_added() -> None:
    environments, counts = [], []

    def watching(module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        environments.append(next(x.node.shape_env for x in inputs if isinstance(x, torch.SymInt)))
        return backend(module, inputs)

    def function(x: Tensor, total: Tensor) -> Tensor:
        total += x.detach().sum()
        return torch.cat([x, x[:, ::2].logcumsumexp(1)], 1).softmax(0)[1:] / x.shape[0] ** 0.5

    def count_guards(method: Function) -> Function:
        def counting(*args: Any, **kwargs: Any) -> Any:
            before = len(environments[0].guards)
            # It records a guard that Dynamo already has too, and also once it is frozen.
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(type(environments[0]), "evaluate_expr", pytest.fail)
                result = method(*args, **kwargs)
            counts.append(len(environments[0].guards) - before)
            return result

        return counting

    with pytest.MonkeyPatch.context() as patch:
        for name in ("__init__", "__call__"):
            patch.setattr(call.CompiledGraph, name, count_guards(getattr(call.CompiledGraph, name)))
        compiled = torch.compile(function, backend=watching, dynamic=True)
        check_call(compiled, function, leaf(5, 8), torch.zeros(()))
    assert counts == [0] * 4


@pytest.fixture
def cos_needs_its_columns(monkeypatch: pytest.MonkeyPatch) -> None:
    def cos(x: Any) -> Any:
        return frit._native.cos(x) if x.shape[1] % 2 else frit._native.cos(-x)

    frit.torch.frontend.decompositions.decompositions()
    monkeypatch.setattr(registry, "_lowerings", dict(registry._lowerings))
    del registry._lowerings[torch.ops.aten.cos.default]
    registry.lowering(torch.ops.aten.cos.default)(cos)


@pytest.mark.usefixtures("cos_needs_its_columns")
def test_only_the_size_that_an_op_needs_is_compiled_in(
    monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    monkeypatch.setattr(call, "_MOST_PLANS", 2)
    caplog.set_level(logging.INFO, "frit")
    compiled = compile_whole(torch.cos, dynamic=True)
    sizes = (5, 3), (6, 3), (6, 4), (9, 3), (2, 5), (2, 4), (2, 3)
    found = [compiles(compiled, torch.cos, torch.randn(size)) for size in sizes]
    assert found == [True, False, True, False, True, False, True]
    (message,) = (each.getMessage() for each in caplog.records if each.name == "frit.sizes")
    assert "aten.cos.default" in message

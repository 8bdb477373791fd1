"""Writes and returned views, which tracing would give another meaning than eager does."""

from collections.abc import Callable

import pytest
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

import frit
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")

LAYOUTS = {
    "gaps": lambda: torch.randn(4, 18)[:, 1::2],
    "offset": lambda: torch.randn(5, 9)[1:],
    "transposed": lambda: torch.randn(9, 4).t(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_returned_views_of_a_written_input_of_any_size(layout: str) -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        x.masked_fill_(x > 0, 0.25)
        return x.unflatten(0, (-1, 2)), x[1 : x.size(0) - 1], x.unsafe_chunk(2)[1]

    check_call(compile_whole(function, dynamic=True), function, LAYOUTS[layout]())


def test_a_returned_view_of_a_written_input_beside_inputs_that_overlap() -> None:
    def function(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
        x.add_(a.add_(1)[:4, None] * b[:9])
        return x.unflatten(0, (2, -1))[1]

    base = torch.randn(20)
    check(function, base[:12], base[4:], LAYOUTS["gaps"]())


def test_returned_pieces_of_a_written_input_that_needs_a_gradient() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return x.mul_(2).chunk(2)

    def within(run: Callable) -> Callable:
        return lambda x: (y := x * 1, *run(y))

    check_call(within(compile_whole(function)), within(function), leaf(4, 3))


@pytest.mark.parametrize("differentiable", [False, True])
def test_a_write_keeps_the_strides(differentiable: bool) -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return (x * 2).tril_(), (x * 3).cumsum_(0).t().view(-1)

    check(function, torch.randn(5, 4).t().requires_grad_(differentiable))


def test_a_write_through_an_expansion_that_repeats_nothing_is_exact() -> None:
    check(lambda x: (x * 1e8).expand(1, -1).fill_(0.1), torch.randn(4))


def test_a_written_tensor_may_be_read_through_an_expansion() -> None:
    check(lambda x: x.add_(1).expand(3, 4) * 2, torch.randn(4))


def test_an_expanded_input_may_be_read_beside_a_write() -> None:
    check(lambda x, y: y.add_(x.float()), torch.randn(5)[1:].expand(3, 4), torch.randn(3, 4))


def _fill_a_row(x: Tensor) -> Tensor:
    y = x * 1e8
    y.expand(3, 8)[1] = 0.1
    return y


def _add_to_a_window(x: Tensor) -> None:
    torch._foreach_add_([x.unfold(0, 4, 2)[1]], 1)


UNTRACEABLE = {
    "expanded": (_fill_a_row, "`expand`"),
    "nested": (lambda x: checkpoint(_fill_a_row, x, use_reentrant=False), "`expand`"),
    "windows": (_add_to_a_window, "`unfold`"),
    "as_strided": (lambda x: x.add_(1).as_strided((3,), (1,), 2) * 1, "`as_strided`"),
    "diagonal": (lambda x: x.view(2, 4).fill_diagonal_(2) * 1, "offsets"),
    "refused": (lambda x: x[:7].unfold(0, 1, 3).add_(1) * 1, "cannot trace its writes"),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_a_write_that_cannot_be_traced_runs_in_pytorch(
    name: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    function, reason = UNTRACEABLE[name]
    compiled, x = compile_whole(function), torch.randn(10)[2:]
    with pytest.raises(frit.FallbackError, match=reason):
        compiled(x)
    monkeypatch.delenv("FRIT_FALLBACK")
    check_call(compiled, function, x)


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_write_to_an_input_whose_elements_share_memory() -> None:
    for x in (torch.randn(4).expand(3, 4), torch.randn(8).unfold(0, 4, 2)):
        check(lambda x: (x[0].add_(1) * 2, x * 2), x)


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize("dtype", [torch.int16, torch.int32])
def test_a_returned_view_of_an_input_in_another_dtype(dtype: torch.dtype) -> None:
    def function(x: Tensor) -> Tensor:
        return x.view(dtype)[: x.size(0) - 1]

    check_call(compile_whole(function, dynamic=True), function, LAYOUTS["offset"]())


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_detached_input_that_gains_a_history() -> None:
    check(lambda x, w: (x.detach().add_(w), x * 2), torch.randn(5), leaf(5))


def test_a_view_is_returned_beside_its_detached_twin() -> None:
    check(lambda x: (y := (x * 2).t(), y.detach()), leaf(4, 4))
    check(lambda x: (y := (x * 2)[1:], y.detach()), leaf(4, 4))


def test_the_gradient_of_returned_windows_that_overlap() -> None:
    check(lambda x: (x * 2).unfold(0, 3, 2), leaf(9))


class _Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(_, gradient: Tensor) -> Tensor:
        return -gradient


def test_a_function_that_returns_a_view_compiles() -> None:
    check(lambda x: (_Reversed.apply(x * 2)[1], _Reversed.apply(x).sin()), leaf(3, 4))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_the_gradient_of_a_function_whose_view_shares_memory_with_another() -> None:
    check(lambda x: (y := x * 2, _Reversed.apply(y)), leaf(3, 4))
    check(lambda x: _Reversed.apply(x)[1], leaf(3, 4))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_hook_on_a_view_that_is_returned_beside_its_base() -> None:
    def function(x: Tensor) -> tuple[Tensor, Tensor]:
        y = x * 2
        view = y[1:]
        view.register_hook(lambda gradient: gradient * 3)
        return y, view

    check_call(torch.compile(function, backend="frit"), function, leaf(5))


class _Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x: Tensor) -> Tensor:
        context.mark_dirty(x.mul_(2))
        return x

    @staticmethod
    def backward(_, gradient: Tensor) -> Tensor:
        return gradient * 3


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_function_that_returns_the_input_that_it_writes() -> None:
    def within(run: Callable) -> Callable:
        return lambda x: (y := x * 1, run(y))

    compiled = torch.compile(lambda y: _Doubled.apply(y), backend="frit")
    check_call(within(compiled), within(_Doubled.apply), leaf(4))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_the_gradient_of_an_input_that_is_written_through_another() -> None:
    def function(x: Tensor, detached: Tensor) -> Tensor:
        detached.add_(1)
        return x.view(2, 3)

    x = leaf(6)
    check(function, x, x.detach())


@pytest.mark.usefixtures("fallbacks_allowed")
def test_inputs_that_pytorch_refuses_to_merge_and_then_separate_ones() -> None:
    def function(a: Tensor, b: Tensor) -> Tensor:
        return a.add_(1) * b

    compiled, x = compile_whole(function), torch.zeros(3, 3)
    assert compiled(x, x.detach().t()).tolist() == [[1] * 3] * 3
    fallbacks = frit.stats().fallback_ops
    check_call(compiled, function, torch.randn(3, 3), torch.randn(3, 3).t())
    assert frit.stats().fallback_ops == fallbacks


def test_backward_notices_a_write_to_inputs_that_overlap() -> None:
    x = torch.randn(6)
    loss = (x * leaf(6)).sum()
    compile_whole(lambda a, b: a.add_(1) * b)(x, x.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@torch.library.custom_op("frit_test::bump_and_double_", mutates_args=["a", "b"])
def bump_and_double_(a: Tensor, b: Tensor) -> None:
    a.add_(1)
    b.mul_(2)


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("row", [1, 2])
def test_a_custom_op_writes_views_of_an_input_at_any_offset(dynamic: bool, row: int) -> None:
    def function(x: Tensor) -> None:
        bump_and_double_(x[1], x[row, 1:])

    compiled, layers = compile_whole(function, dynamic=dynamic), torch.randn(4, 3, 5)
    for layer in (2, 1):
        check_call(compiled, function, layers[layer])


def test_a_symbolic_offset_that_the_graph_reads() -> None:
    def function(x: Tensor) -> Tensor:
        return x.as_strided((3,), (2,), x[1].storage_offset()) * 1

    compiled, layers = compile_whole(function, dynamic=True), torch.randn(4, 3, 5)
    for layer in (2, 1):
        check_call(compiled, function, layers[layer])


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_write_through_data_keeps_its_gradient():
    def write(x, w):
        data = x.data
        data.add_(w * w)
        return data

    x, w = torch.zeros(5), leaf(5)
    torch.compile(write, backend="frit")(x, w).sum().backward()
    torch.testing.assert_close(x, w.detach() ** 2)
    torch.testing.assert_close(w.grad, 2 * w.detach())

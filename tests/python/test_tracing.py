"""Programs that PyTorch's tracing would give another meaning than eager does."""

import contextlib
from collections.abc import Callable

import pytest
import torch
import torch._functorch.config
from torch import Tensor, fx, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import frit
from frit.torch import backend, internals
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")

UPDATES = {
    "crossed": lambda a, b: torch._foreach_mul_([a, b], [b, a]),
    "repeated": lambda a, b: torch._foreach_add_([a, b, a], [1, 2, 3]),
    "views": lambda a, b: torch._foreach_sub_([a[:4], a[2:]], [b[:4], b[2:]], alpha=2),
    "copied": lambda a, b: torch._foreach_copy_([a, b], [b, a]),
    "factor": lambda a, b: torch._foreach_mul_([a[0], b], a[0]),
    "unary": lambda a, b: torch.ops.aten._foreach_exp_.default([a, a]),
    "ternary": lambda a, b: torch._foreach_addcmul_([a, b], [b, a], [b, a], value=0.5),
    "lerp": lambda a, b: torch._foreach_lerp_([a, b], [b, a], 0.25),
    "lerp by a tensor": lambda a, b: torch._foreach_lerp_([a, b], [b, a], torch.tensor(0.25)),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_list_is_updated_in_order(name: str) -> None:
    def function(a: Tensor, b: Tensor) -> Tensor:
        UPDATES[name](a, b)
        return a + b

    check(function, torch.randn(6), torch.randn(6))


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize("is_crossed", [False, True])
def test_the_gradient_through_an_update_of_a_list(is_crossed: bool) -> None:
    def function(x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = x * 2, x * 3
        view = a[1:]
        torch._foreach_add_([a, b], [b, a] if is_crossed else [x, x], alpha=0.5)
        return view * 1, a * b

    check(function, torch.randn(6, requires_grad=True))


def test_a_list_whose_tensors_overlap_only_in_a_later_call() -> None:
    def function(a: Tensor, b: Tensor, c: Tensor) -> None:
        torch._foreach_add_([a, b], [c, c])

    compiled, whole = compile_whole(function), torch.randn(8)
    check_call(compiled, function, *(torch.randn(4) for _ in range(3)))
    check_call(compiled, function, whole[:4], whole[4:], whole[:4])


@pytest.mark.cpu_only
@pytest.mark.parametrize("order", [(3, 1, 2, 0), (0, 1, 3, 2), (0, 3, 1, 2)])
def test_batch_norm_of_a_permuted_input_has_eagers_strides(order: tuple[int, ...]) -> None:
    def function(x: Tensor) -> tuple[Tensor, Tensor]:
        y = torch.nn.functional.batch_norm(x, torch.zeros(4), torch.ones(4))
        return y, y.flatten()

    check(function, torch.randn(4, 4, 4, 4).permute(order))


CUTS = [
    lambda x: x.unsafe_chunk(3, 1),
    lambda x: torch.unsafe_split(x, 2, dim=-1),
    lambda x: x.unsafe_split_with_sizes([1, 2, 3], 1),
    lambda x: torch.ops.aten.unsafe_split.Tensor(x, 2, 1),
]


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("differentiable", [False, True])
def test_unsafe_pieces_share_writes(cut: Callable, differentiable: bool) -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        y, z = x * 2, x * 3
        first, second, _ = cut(y)
        gates = first.sigmoid_().sum() * second.tanh_()
        piece = cut(z)[1]
        z.add_(1)
        return gates, y + 0, piece + 0

    check(function, torch.randn(2, 6, requires_grad=differentiable))


def test_a_write_to_an_unsafe_piece_of_an_input() -> None:
    check(lambda x: x.unsafe_chunk(2)[1].add_(1), torch.randn(6))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_returned_unsafe_piece_shares_the_storage_of_a_leaf() -> None:
    check(lambda x: x.unsafe_chunk(2)[1], torch.randn(6, requires_grad=True))


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize("writes_the_piece", [False, True])
def test_a_write_beside_an_unsafe_piece_is_hidden_from_autograd(writes_the_piece: bool) -> None:
    def function(x: Tensor, w: Tensor) -> Tensor:
        piece = x.unsafe_chunk(2)[0]
        saved, written = (x, piece) if writes_the_piece else (piece, x)
        y = saved * w
        written.add_(1)
        return y

    check(function, torch.randn(6), torch.randn(1, requires_grad=True))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_write_to_overlapping_inputs_beside_an_effect() -> None:
    def function(x: Tensor, transposed: Tensor) -> tuple[Tensor, Tensor]:
        x[:, :2].add_(1)
        return torch.linalg.inv(x), transposed * 2

    x = torch.eye(4) * 9 + torch.rand(4, 4)
    check(function, x, x.t())


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_write_beside_an_effect() -> None:
    check(lambda x, y: (x.add_(1), torch.linalg.inv(y * 2)), torch.ones(3), torch.eye(2))


def test_a_write_into_a_resized_image_of_any_size() -> None:
    def function(x: Tensor) -> Tensor:
        y = functional.interpolate(x, scale_factor=1.5, mode="bilinear")
        y[..., 2] = 0.75
        return y

    x = torch.randn(2, 3, 14, 16)
    torch.testing.assert_close(compile_whole(function, dynamic=True)(x), function(x))


@torch.compiler.nested_compile_region
def _dropped(x: Tensor) -> Tensor:
    return functional.dropout(x)


NOISES = {
    "dropout": lambda x: functional.dropout(functional.dropout2d(x), 0.3),
    "factors": lambda x: x * torch.randn_like(x) * torch.empty_like(x).exponential_(),
    "fallback": lambda x: x * torch.poisson(torch.full_like(x, 4)),
    "checkpoint": lambda x: checkpoint(functional.dropout, x, use_reentrant=False) * 2,
    "region": _dropped,
}


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize(("name", "budget"), [*((name, 0.0) for name in NOISES), ("dropout", 0.1)])
def test_gradients_see_the_same_draws_under_a_memory_budget(name: str, budget: float) -> None:
    x = torch.ones(4, 8, 3, 3, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        y = compile_whole(lambda x: NOISES[name](x))(x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)


@pytest.mark.parametrize("dynamic", [False, True])
def test_what_eager_would_not_save_may_be_written(dynamic: bool) -> None:
    def function(x: Tensor, shift: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        result = z @ z
        return (x + shift).sin() + (result * 2).cos(), result

    def gradients(run: Callable) -> tuple[Tensor, ...]:
        torch.manual_seed(0)
        x, shift, z = leaf(5, 5), nn.Parameter(torch.randn(5)), leaf(5, 5)
        y, result = run(x, shift, z)
        with torch.no_grad():
            for each in (x, shift, result):
                each.zero_()
        return torch.autograd.grad(y.sum(), (x, shift, z))

    compiled = compile_whole(function, dynamic=dynamic)
    torch.testing.assert_close(gradients(compiled), gradients(function))


def test_a_table_is_not_copied_to_save_a_few_of_its_rows() -> None:
    table, saved = nn.Parameter(torch.randn(1000, 8)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compile_whole(lambda rows: (table[rows] + table[:2]).sin())(torch.tensor([3, 5]))
    assert sum(x.numel() for x in saved) < 100


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 1, 0, 2)])
def test_strides_that_are_traced_otherwise(order: tuple[int, ...]) -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        rolled = x.roll(1, 2), torch.roll(x, (1, 2), dims=(0, 1)), x.roll(3), x.roll(5, -1)
        return *rolled, functional.channel_shuffle(x, 2), functional.logsigmoid(x)

    check(function, torch.empty_permuted((2, 4, 3, 5), order).normal_().requires_grad_())


@pytest.mark.cpu_only
@pytest.mark.usefixtures("fallbacks_allowed")
def test_resizing_that_pytorchs_rules_do_otherwise_than_its_kernels() -> None:
    image = torch.randint(256, (1, 3, 9, 9), dtype=torch.uint8)
    for mode in ("bilinear", "bicubic"):
        check(lambda x, mode=mode: functional.interpolate(x, (14, 5), mode=mode), image)
    for scale in (1.1, 2.1):
        check(lambda x, by=scale: functional.interpolate(x, scale_factor=by), leaf(1, 3, 9, 9))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_training_on_jagged_batches() -> None:
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU())
    compiled = compile_whole(model)
    for lengths in ((2, 5, 3), (4, 1)):
        rows = [torch.randn(length, 8) for length in lengths]
        x = torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=True)
        got, want = (run(x).values() for run in (compiled, model))
        torch.testing.assert_close(got, want)
        got, want = (torch.autograd.grad(y.sin().sum(), x)[0].values() for y in (got, want))
        torch.testing.assert_close(got, want)


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_batch_of_gradients_between_plain_ones() -> None:
    def function(x: Tensor, weight: Tensor) -> Tensor:
        return checkpoint(functional.dropout, (x @ weight).tanh(), use_reentrant=False)

    inputs, batch = (leaf(4, 3), leaf(3, 5)), torch.randn(6, 4, 5)
    y = compile_whole(function)(*inputs)
    got = torch.autograd.grad(y, inputs, batch, retain_graph=True, is_grads_batched=True)
    each = [torch.autograd.grad(y, inputs, one, retain_graph=True) for one in batch]
    torch.testing.assert_close(got, [torch.stack(parts) for parts in zip(*each, strict=True)])


@pytest.mark.usefixtures("fallbacks_allowed")
def test_fake_inputs() -> None:
    compiled = compile_whole(lambda x: x.sin().sum(0))
    with FakeTensorMode():
        assert compiled(torch.empty(3, 4)).shape == (4,)


def test_each_op_runs_on_the_stream_that_was_chosen_for_it(monkeypatch: pytest.MonkeyPatch) -> None:
    streams, seen = ["default"], []

    @contextlib.contextmanager
    def stream_at(index: int):
        streams.append(index)
        yield
        streams.pop()

    def note(x: Tensor) -> Tensor:
        seen.append(streams[-1])
        return x + 1

    graph = fx.Graph()
    x = graph.placeholder("x")
    for custom in ({}, {"stream": 2}, {"stream": 1}, {}):
        x = graph.call_function(note, (x,))
        x.meta["custom"] = custom
    graph.output((x,))
    monkeypatch.setattr(internals, "stream_at", stream_at)
    run = backend.backend(fx.GraphModule(nn.Module(), graph), [torch.zeros(())])
    with pytest.raises(frit.FallbackError, match="streams"):
        run(torch.zeros(()))
    monkeypatch.delenv("FRIT_FALLBACK")
    assert run(torch.zeros(())) == (4,)
    assert seen == ["default", 2, 1, "default"]

"""Mutation, aliasing and strides."""

import weakref

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import frit
from support import check, check_call, compile_whole, leaf


def test_a_tensor_shifted_over_itself_moves_its_old_values() -> None:
    def function(a: Tensor, b: Tensor) -> Tensor:
        a[1:] = a[:-1].clone()
        b[:-5] = b[5:].clone()
        return a + b

    check(function, torch.randn(130), torch.randn(130))


def test_inputs_that_swap_or_are_copied_before_an_update_see_old_values() -> None:
    def function(a: Tensor, b: Tensor, snapshot: Tensor) -> Tensor:
        snapshot.copy_(a.flatten())
        old = a.clone()
        a.copy_(b.t())
        b.copy_(old)
        b[2].neg_()
        return b

    check(function, torch.randn(9, 9), torch.randn(9, 9), torch.zeros(81))


def test_mutating_a_view_leaves_the_rest_of_its_base() -> None:
    base = torch.zeros(6, 10)
    compile_whole(lambda x: x.add_(1))(base[1:5, 2::3])
    expected = torch.zeros(6, 10)
    expected[1:5, 2::3] = 1
    assert torch.equal(base, expected)


def test_mutation_converts_broadcasts_and_bumps_the_version() -> None:
    x = torch.zeros(3, 4, dtype=torch.int32)
    compile_whole(lambda x, y: x.copy_(y * 2))(x, torch.tensor([0.3, 1.3, 2.3, -1.3]))
    assert x.tolist() == [[0, 2, 4, -2]] * 3
    assert x._version > 0


def test_a_buffer_is_mutated_during_training() -> None:
    def function(x: Tensor, running: Tensor) -> Tensor:
        running.lerp_(x.detach().mean(0), 0.1)
        return (x * running).sin()

    check(function, leaf(4, 6), torch.rand(6))


def test_gradients_use_what_a_buffer_held_before_its_update() -> None:
    def function(x: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
        y = x * (scale + 1) * rows.t()[1:].clone()
        scale.mul_(2)
        rows.neg_()
        return y * scale

    check(function, leaf(4, 6), torch.rand(6), torch.rand(6, 5))


def test_equal_results_own_their_storage_and_views_stay_views() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        y = x * 3
        fresh = x.cos(), x.cos(), x + 0, x.clone(), x.double().float()
        return *fresh, x, x.t()[1], y, y, y[::2, 1:], y.expand(2, 5, 3), y.view(torch.int32)

    check(function, torch.randn(5, 3))


def test_views_that_their_schemas_do_not_declare_stay_views() -> None:
    def function(x: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        y = x @ w
        y[:, 1:] += 1
        z = x * 2
        return y, y[:, :, 3::2], z, *z.unsafe_chunk(2), *x.unsafe_split_with_sizes([1, 3])

    check(function, torch.randn(4, 3, 8), torch.randn(8, 8))


def test_a_write_to_a_returned_view_leaves_the_gradients_right() -> None:
    def function(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        y = (x @ w).view(4, 3, 8)
        return y, ((y + 1).sin() * (y + 2).cos()).sum()

    def then_write(y: Tensor, loss: Tensor) -> Tensor:
        y.zero_()
        return loss

    compiled = compile_whole(function)
    check_call(
        lambda *args: then_write(*compiled(*args)),
        lambda *args: then_write(*function(*args)),
        torch.randn(12, 8),
        leaf(8, 8),
    )


def test_backward_notices_a_write_to_an_input_that_it_saved_a_view_of() -> None:
    x, w = leaf(3, 8), leaf(5, 8)
    loss = compile_whole(lambda x, w: functional.linear(x, w).sum())(x, w)
    w.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_result_seen_only_through_views_outlives_later_temporaries() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        first = y = (x @ x).tanh()
        for _ in range(3):
            y = (y @ x).tanh()
        return *first.split(4), first.diagonal(), y

    check(function, torch.randn(10, 10) / 3)


def test_results_do_not_change_in_later_calls() -> None:
    compiled = compile_whole(lambda x: (x + 1, torch.ones(3), torch.tensor([1.0, 2.0])))
    first = compiled(torch.zeros(3))
    for result in compiled(torch.ones(3)):
        result.fill_(9)
    assert [each.tolist() for each in first] == [[1, 1, 1], [1, 1, 1], [1, 2]]
    assert compiled(torch.zeros(3))[2].tolist() == [1, 2]


def test_results_have_eagers_strides() -> None:
    def function(image: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        y = image.sigmoid()
        doubled = functional.interpolate(y, scale_factor=2.0)
        return y, doubled, y.contiguous(), x.t() * 2, (x + 1).t().contiguous().t()

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check(function, image, torch.randn(4, 6))


def test_the_storage_offset_may_change_between_calls() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        return x * 2, x[1], x.as_strided((2, 5), (1, 2)) + 1

    compiled = compile_whole(function)
    base = torch.randn(9, 11)
    for start in (3, 0, 1):
        torch.testing.assert_close(compiled(x := base[start::3, start : start + 4]), function(x))


def _add_then_read(a: Tensor, b: Tensor) -> Tensor:
    a.add_(1)
    return a * b


def test_inputs_that_overlap_when_traced() -> None:
    base = torch.randn(12)
    check(_add_then_read, base[:8], base[4:])


def test_inputs_that_only_interleave_need_no_fallback() -> None:
    base = torch.randn(4, 6)
    check(_add_then_read, base[:, :3], base[:, 3:])


@pytest.mark.parametrize("first_distance", [3, 12])
def test_inputs_may_overlap_differently_in_each_call(first_distance: int) -> None:
    compiled = compile_whole(_add_then_read)
    base = torch.randn(40)
    for distance, length in ((first_distance, 8), (-2, 8), (5, 8), (12, 8), (1, 6)):
        check_call(compiled, _add_then_read, base[4:][:length], base[4 + distance :][:length])


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_an_overlap_is_noticed_in_a_dtype_that_frit_lacks() -> None:
    compiled = compile_whole(_add_then_read)
    base = torch.randn(20, dtype=torch.complex64)
    for distance in (12, 3):
        check_call(compiled, _add_then_read, base[:8], base[distance:][:8])


def test_a_view_of_an_input_that_overlaps_another_is_returned() -> None:
    compiled = compile_whole(lambda a, b, w: (_add_then_read(a, b) * w, a[1:]))
    base = torch.arange(12.0)
    _, view = compiled(base[2:10], base[4:], leaf(8))
    assert view.tolist() == list(range(4, 11))
    assert view.data_ptr() == base[3].data_ptr()


def test_overlapping_storages_run_in_pytorch(monkeypatch: pytest.MonkeyPatch) -> None:
    compiled = compile_whole(_add_then_read)
    base = torch.zeros(12)
    a, b = base[:8], torch.from_dlpack(base[4:])
    with pytest.raises(frit.FallbackError, match="shares memory with another input"):
        compiled(a, b)
    assert not base.any()

    monkeypatch.delenv("FRIT_FALLBACK")
    monkeypatch.setattr("frit.fallback._warned", set())
    with pytest.warns(frit.FallbackWarning, match="a whole graph"):
        assert compiled(a, b).tolist() == [1] * 4 + [0] * 4


def test_a_write_through_windows_keeps_what_lies_between_them() -> None:
    def function(x: Tensor, buffer: Tensor) -> Tensor:
        buffer.unfold(1, 2, 3).add_(1)
        y = x.sin()
        y[1:].unfold(1, 2, 2).mul_(3)
        return y

    check(function, leaf(4, 5), torch.randn(4, 11)[1:])


def test_a_write_through_windows_in_a_nested_graph() -> None:
    def inner(x: Tensor) -> Tensor:
        y = x.sin()
        y.unfold(1, 2, 3).mul_(3)
        return y

    check(lambda x: checkpoint(inner, x, use_reentrant=False), leaf(4, 11))


def test_bytes_viewed_as_a_mask() -> None:
    check(lambda x: ~(x & 1).view(torch.bool), torch.arange(9, dtype=torch.uint8))


def test_a_hook_may_change_the_strides_of_saved_tensors() -> None:
    def function(x: Tensor) -> Tensor:
        return (x @ x).sin()

    def transposed_in_memory(x: Tensor) -> Tensor:
        return x.t().contiguous().t()

    with torch.autograd.graph.saved_tensors_hooks(transposed_in_memory, lambda x: x):
        check(function, leaf(5, 5))


def test_a_gradient_that_has_no_memory() -> None:
    compiled = compile_whole(torch.sin)
    check_call(lambda x: compiled(x).sgn(), lambda x: x.sin().sgn(), leaf(5))


def test_a_call_keeps_no_tensor_alive() -> None:
    compiled = compile_whole(lambda x: x.add_(1) * 2)
    compiled(torch.zeros(3))
    x = torch.zeros(3)
    watched = [weakref.ref(x), weakref.ref(compiled(x))]
    del x
    assert [each() for each in watched] == [None, None]

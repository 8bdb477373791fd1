"""A backward pass makes no copy, and has nothing saved, that eager's does without."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from support import check, compile_whole, leaf


@pytest.mark.parametrize("cut", [lambda x: x.split(4, 1), lambda x: x.view(6, 3, 4).unbind(1)])
def test_gradients_of_pieces_are_read_where_they_lie(cut) -> None:
    called = []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            called.append(op)
            return op(*args, **(kwargs or {}))

    x = leaf(6, 12)
    check(cut, x)
    pieces = compile_whole(cut)(x)
    gradients = [torch.randn(piece.shape) for piece in pieces]
    with Record():
        torch.autograd.grad(pieces, x, gradients)
    assert torch.ops.aten.copy_.default not in called


def test_zeros_are_not_saved() -> None:
    saved = []
    x, indices = leaf(64, 100), torch.tensor([3, 700, 3])
    check(torch.take, x, indices)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compile_whole(torch.take)(x, indices)
    assert max(each.numel() for each in saved) == indices.numel()


@pytest.mark.parametrize("dynamic", [False, True])
def test_zeros_keep_their_layout_and_dtype(dynamic: bool) -> None:
    def zeros(x):
        last = torch.zeros_like(x, memory_format=torch.channels_last)
        return torch.zeros_like(x), torch.zeros_like(x.mT), torch.zeros_like(x, dtype=int), last

    x = torch.randn(2, 3, 4, 5).half()
    got = compile_whole(zeros, dynamic=dynamic)(x)
    torch.testing.assert_close(got, zeros(x), check_stride=True)

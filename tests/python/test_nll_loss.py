"""The gradient of nll_loss, and so of cross_entropy."""

import pytest
import torch
from torch.nn import functional

from support import check, check_call, compile_whole, leaf


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(5,), (7, 5), (3, 5, 4), (2, 5, 3, 4)], ids=str)
def test_weights_and_ignored_classes(shape: tuple[int, ...], reduction: str) -> None:
    def losses(x, target, weight):
        return (
            functional.nll_loss(x, target, reduction=reduction),
            functional.nll_loss(x, target, weight, ignore_index=2, reduction=reduction),
            functional.nll_loss(x, target.where(target != 1, -100), reduction=reduction),
        )

    positions = torch.Size((*shape[:-1][:1], *shape[2:]))
    target = (torch.arange(positions.numel()).reshape(positions) * 3 + 4) % 5
    check(losses, leaf(*shape), target, torch.rand(5) + 0.5)


def test_an_infinite_gradient_reaches_only_its_target() -> None:
    def loss(x, target):
        return functional.nll_loss(x, target) * torch.inf

    check(loss, leaf(4, 3), torch.tensor([0, -100, 2, 1]))
    check(loss, leaf(4, 3), torch.full([4], -100))


def test_sizes_that_vary() -> None:
    def loss(x, target, ignored):
        return functional.nll_loss(x, target, ignore_index=ignored)

    compiled = compile_whole(loss, dynamic=True)
    for rows, ignored in [(6, 3), (9, 4)]:
        check_call(compiled, loss, leaf(rows, 300), torch.arange(rows), ignored)


def test_no_one_hot_tensor_is_saved() -> None:
    saved = []
    x, target = leaf(64, 1000), torch.randint(1000, [64])
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compile_whole(functional.cross_entropy)(x, target)
    assert sum(each.numel() >= x.numel() for each in saved) == 1

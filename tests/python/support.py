"""Compares a compiled function with the same function in eager PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

Function = Callable[..., Any]


def compile_whole(function: Function, **settings: Any) -> Function:
    return torch.compile(function, backend="frit", fullgraph=True, **settings)


def leaf(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def twins(args: Sequence[Any]) -> list[Any]:
    """Copies with the same strides and offsets, which share storage wherever the originals do."""
    storages: dict[int, torch.UntypedStorage] = {}

    def twin(x: Tensor) -> Tensor:
        storage = storages.setdefault(x.untyped_storage().data_ptr(), x.untyped_storage().clone())
        copy = x.detach().new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())
        return copy.requires_grad_(x.requires_grad)

    return [twin(each) if isinstance(each, Tensor) else each for each in args]


def _observe(function: Function, args: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """All that a caller can notice: the values, and the facts that must be equal exactly."""
    args = twins(args)
    results = tree_leaves(function(*args))
    outputs = [each for each in results if isinstance(each, Tensor)]
    inputs = [each for each in args if isinstance(each, Tensor)]
    values: dict[str, Any] = {"results": results, "inputs": inputs}
    storages = [x.untyped_storage().data_ptr() for x in inputs + outputs if x.numel()]
    facts = {
        "storage shared with": [storages.index(each) for each in storages],
        "strides": [
            [step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1]
            for x in outputs
            if x.numel()
        ],
        "requires_grad": [x.requires_grad for x in outputs],
    }
    if differentiable := [x for x in outputs if x.requires_grad]:
        generator = torch.Generator().manual_seed(1)
        weights = [
            torch.randn(x.shape, generator=generator, device="cpu").to(x) for x in differentiable
        ]
        leaves = [x for x in inputs if x.requires_grad]
        values["gradients"] = torch.autograd.grad(
            differentiable, leaves, weights, materialize_grads=True
        )
    return values, facts


def check_call(
    compiled: Function, function: Function, *args: Any, strides: bool = True, **tolerances: float
) -> None:
    """Checks results, mutated inputs, gradients, shared storage and strides, on copies of args."""
    want, want_facts = _observe(function, args)
    got, got_facts = _observe(compiled, args)
    torch.testing.assert_close(got, want, equal_nan=True, **tolerances)
    if not strides:
        del got_facts["strides"], want_facts["strides"]
    assert got_facts == want_facts


def check(function: Function, *args: Any, strides: bool = True, **tolerances: float) -> None:
    check_call(compile_whole(function), function, *args, strides=strides, **tolerances)

#!/usr/bin/env python3
"""Times what a compiled call costs apart from its kernels, against eager PyTorch and Inductor."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

ROUNDS = 200
SECONDS_PER_TURN = 0.002
Workload = tuple[Callable[[Tensor], object], Tensor]


def tiny_call() -> Workload:
    return lambda x: (x * 2 + 1).relu(), torch.randn(8)


def tiny_mutation() -> Workload:
    state = torch.zeros(8)
    return lambda x: state.lerp_(x, 0.1), torch.randn(8)


def tiny_backward() -> Workload:
    return lambda x: (x * 2 + 1).sin().sum(), torch.randn(8, requires_grad=True)


class BrokenBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        hidden = nn.functional.gelu(self.up(self.norm(x)))
        torch._dynamo.graph_break()
        result: Tensor = x + self.down(hidden)
        return result


def graph_breaks() -> Workload:
    """Twelve blocks, and so 24 graphs."""
    model = nn.Sequential(*(BrokenBlock(128) for _ in range(12))).requires_grad_(False)
    return lambda x: model(x), torch.randn(64, 128)


def one_turn(function: Callable[[Tensor], object], x: Tensor) -> float:
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS_PER_TURN or not calls:
        result = function(x)
        if x.requires_grad and isinstance(result, Tensor):
            result.backward()
        calls += 1
    return elapsed / calls


def measure(build: Callable[[], Workload]) -> None:
    """Takes the best of many short turns, which other processes disturb least."""
    torch.compiler.reset()
    function, x = build()
    entries = {"eager": function}
    entries |= {name: torch.compile(function, backend=name) for name in ("inductor", "frit")}
    rounds = [{name: one_turn(f, x) for name, f in entries.items()} for _ in range(ROUNDS)]
    cells = (f"{name} {min(each[name] for each in rounds) * 1e6:7.1f} us" for name in entries)
    print(f"{build.__name__:16}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    for workload in (tiny_call, tiny_mutation, tiny_backward, graph_breaks):
        measure(workload)

#!/usr/bin/env python3
"""Serves BERT at 50 batch and sequence sizes from one compile, and times it against static ones.

The static side is the same traced graph, compiled for each size with every symbol a constant. Both
run through the same Dynamo guards. The exit status is 1 if a later size compiles anything.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor

import frit
from frit.torch.runtime import call

Serve = Callable[[Tensor, Tensor], Tensor]


class StaticOrNot:
    """Stands in for a CompiledGraph, and holds one of each kind."""

    is_static = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._dynamic, self._static = (call.CompiledGraph(*args, **kwargs) for _ in range(2))
        symbols = self._static._symbols
        self._static._plans = call._Plans(symbols, set(symbols.all))
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        return (self._static if self.is_static else self._dynamic)(arguments)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=2, help="of BERT-base's twelve")
    parser.add_argument("--sizes", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5, help="the best of these counts")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    return parser.parse_args()


def request(batch: int, length: int) -> tuple[Tensor, Tensor]:
    """Tokens, and a mask that pads the sentences to different lengths."""
    lengths = torch.randint(length // 2, length + 1, (batch, 1))
    return torch.randint(30_000, (batch, length)), (torch.arange(length) < lengths).long()


def seconds(serve: Serve, inputs: tuple[Tensor, Tensor], is_static: bool) -> float:
    StaticOrNot.is_static = is_static
    start = time.perf_counter()
    serve(*inputs)
    return time.perf_counter() - start


def compiles_after_the_first(serve: Serve, eager: Serve, requests: list[Any]) -> bool:
    print(f"first call: {seconds(serve, requests[0], is_static=False):.1f} s")
    before = frit.stats()
    with torch.compiler.set_stance("fail_on_recompile"):
        for inputs in requests:
            torch.testing.assert_close(serve(*inputs), eager(*inputs), rtol=1e-4, atol=1e-4)
    after = frit.stats()
    kernels = after.kernels_compiled - before.kernels_compiled
    spent = after.compile_seconds - before.compile_seconds
    print(f"{len(requests)} sizes agree with eager; {kernels} more kernels, {spent:g} s compiling")
    return spent > 0


def compare_speed(serve: Serve, requests: list[Any], rounds: int) -> None:
    print("batch  length  dynamic ms  static ms  speed")
    times = []
    for inputs in sorted(requests, key=lambda inputs: inputs[0].shape):
        seconds(serve, inputs, is_static=True)
        turns = [[seconds(serve, inputs, each) for each in (False, True)] for _ in range(rounds)]
        dynamic, static = map(min, zip(*turns, strict=True))
        times.append((dynamic, static))
        batch, length = inputs[0].shape
        cells = f"{dynamic * 1e3:11.2f} {static * 1e3:10.2f} {static / dynamic:6.0%}"
        print(f"{batch:5} {length:7} {cells}", flush=True)
    speeds = [static / dynamic for dynamic, static in times]
    dynamic, static = map(sum, zip(*times, strict=True))
    print(
        f"speed against static: {static / dynamic:.0%} in total time, "
        f"{statistics.geometric_mean(speeds):.0%} in the geometric mean, {min(speeds):.0%} at worst"
    )


@torch.no_grad()
def main() -> int:
    options = parse_options()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    config = transformers.BertConfig(num_hidden_layers=options.layers)
    model = transformers.BertModel(config).eval()

    def eager(tokens: Tensor, mask: Tensor) -> Tensor:
        hidden: Tensor = model(input_ids=tokens, attention_mask=mask).last_hidden_state
        return hidden

    # Dynamo itself traces again for a size of one, and takes equal sizes to stay equal.
    every = [(batch, length) for batch in range(2, 9) for length in range(9, 129)]
    requests = [request(*size) for size in random.Random(0).sample(every, options.sizes)]
    serve = torch.compile(eager, backend="frit", dynamic=True, fullgraph=True)
    with mock.patch("frit.torch.cache.code.CompiledGraph", StaticOrNot):
        compiled_again = compiles_after_the_first(serve, eager, requests)
    compare_speed(serve, requests, options.rounds)
    return int(compiled_again)


if __name__ == "__main__":
    sys.exit(main())

"""Measures what frit's compiler costs, and the arenas that it plans.

The exit status is 1 if a result is wrong, or if a second process compiles a kernel.
"""

import argparse
import contextlib
import dataclasses
import gc
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import frit
from bench import compare, workloads
from bench.processes import in_new_process
from frit.torch import backend
from frit.torch.runtime import call
from gpu.side_by_side import distance

MODELS = {build.__name__: build for build in workloads.GROUPS["model"]}
PARTS = ("models", "depth", "attention")
FEW_LAYERS, MANY_LAYERS = 10, 100
REPEATS = 7


@dataclasses.dataclass(frozen=True)
class Timed:
    seconds: float
    #: The part in Python's garbage collector, which walks all of PyTorch's objects now and then.
    collecting: float
    again: Callable[[], object]


@contextlib.contextmanager
def timing(module: object, name: str) -> Iterator[list[Timed]]:
    """Records the calls of one of a module's functions."""
    function, calls = getattr(module, name), []

    def timed(*args: Any, **kwargs: Any) -> Any:
        marks: list[float] = []
        gc.callbacks.append(lambda _phase, _facts: marks.append(time.perf_counter()))
        start = time.perf_counter()
        result = function(*args, **kwargs)
        seconds = time.perf_counter() - start
        gc.callbacks.pop()
        collecting = sum(marks[1::2]) - sum(marks[::2])
        calls.append(Timed(seconds, collecting, lambda: function(*args, **kwargs)))
        return result

    with mock.patch.object(module, name, timed):
        yield calls


def compiled(function: Callable[..., Any], freezing: bool = False) -> Callable[..., Any]:
    """As one program, since `frit.stats` has the arena of only the last."""
    options: dict[str, Any] = {"freezing": freezing}
    return torch.compile(function, backend="frit", dynamic=False, fullgraph=True, options=options)


@dataclasses.dataclass(frozen=True)
class FirstCall:
    seconds: float
    #: Rewriting, lowering, scheduling and compiling. The rest is PyTorch's tracing, and the run.
    frits_seconds: float
    collecting: float
    stats: frit.Stats


@torch.no_grad()
def first_call(name: str, freezing: bool, cache: str) -> FirstCall:
    os.environ["FRIT_CACHE_DIR"] = cache
    if cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{cache}/traces"
    torch.manual_seed(0)
    model, args = MODELS[name]()
    ours = compiled(model, freezing)
    with timing(backend, "rewrite") as rewrites, timing(call, "compile_generally") as compiles:
        seconds = compare.first_call(ours, "frit", args)
    stats = frit.stats()
    compare.check(ours, model, args)
    own = rewrites + compiles
    return FirstCall(
        seconds, sum(each.seconds for each in own), sum(each.collecting for each in own), stats
    )


def arena(stats: frit.Stats) -> str:
    excess = stats.arena_bytes / stats.arena_lower_bound - 1 if stats.arena_lower_bound else 0
    return f"arena {stats.arena_bytes / 1e6:.2f} MB, {excess:.1%} above its lower bound"


def measure_model(name: str, freezing: bool) -> bool:
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (in_new_process(first_call, name, freezing, cache) for _ in range(2))
    print(f"{name}: {arena(cold.stats)}")
    for title, run in (("cold cache", cold), ("second process", warm)):
        print(
            f"  {title:14}  first call {run.seconds:5.2f} s, frit's share "
            f"{run.frits_seconds:.2f} s ({run.stats.compile_seconds:.2f} s in C++, "
            f"{run.collecting:.2f} s collecting garbage), "
            f"{run.stats.kernels_compiled} kernels compiled",
            flush=True,
        )
    return cold.stats.kernels_compiled > 0 and warm.stats.kernels_compiled == 0


@torch.no_grad()
def planner_of(layers: int) -> Callable[[], object]:
    """Lowers and schedules a traced BERT again, whose kernels are by then in memory."""
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=96, intermediate_size=384, num_hidden_layers=layers)
    model = BertModel(config).eval()
    with timing(call, "compile_generally") as compiles:
        compiled(model)(torch.randint(30000, (1, 128)))
    (only,) = compiles
    return only.again


def planning_seconds(planner: Callable[[], object]) -> tuple[float, float]:
    """In C++, and with the lowering in Python."""
    before, start = frit.stats(), time.perf_counter()
    planner()
    seconds, after = time.perf_counter() - start, frit.stats()
    if after.kernels_compiled != before.kernels_compiled:
        raise SystemExit("planning a graph again compiled kernels")
    return after.compile_seconds - before.compile_seconds, seconds


def measure_depth() -> None:
    planners = [planner_of(layers) for layers in (FEW_LAYERS, MANY_LAYERS)]
    rounds = [[planning_seconds(planner) for planner in planners] for _ in range(REPEATS)]
    best = torch.tensor(rounds).amin(0).T.tolist()
    for title, (few, many) in zip(("scheduling", "lowering and scheduling"), best, strict=True):
        print(
            f"{title}: {few * 1e3:.0f} ms for {FEW_LAYERS} layers, {many * 1e3:.0f} ms for "
            f"{MANY_LAYERS}, {many / few:.1f} times as long",
            flush=True,
        )


def measure_attention(tokens: int) -> bool:
    """Also counts what is saved for the backward pass, where scores could hide from the arena."""
    attend, _ = workloads.causal_attention()
    operands = [torch.randn(1, 12, tokens, 64, requires_grad=True) for _ in range(3)]
    upstream = torch.randn(1, 12, tokens, 64)
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    print(f"causal attention with 12 heads over {tokens} tokens")
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        result = compiled(attend)(*operands)
    for given in (*operands, result):
        saved.pop(given.untyped_storage().data_ptr(), None)
    print(f"  forward:  {arena(frit.stats())}; {sum(saved.values()) / 1e6:.2f} MB more is saved")
    got = [result.detach(), *torch.autograd.grad(result, operands, upstream)]
    print(f"  backward: {arena(frit.stats())}")
    expected = attend(*operands)
    error = distance(got, [expected.detach(), *torch.autograd.grad(expected, operands, upstream)])
    print(f"  relative error of the result and the gradients: {error:.1e}")
    return error < compare.TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PARTS, *MODELS])
    parser.add_argument("--frozen", action="store_true", help="freeze the models")
    parser.add_argument("--tokens", type=int, default=8192, help="of the attention")
    options = parser.parse_args()
    os.environ["FRIT_FALLBACK"] = "0"
    parts = {options.only} if options.only else set(PARTS)
    passed = [measure_model(name, options.frozen) for name in MODELS if parts & {name, "models"}]
    if "depth" in parts:
        measure_depth()
    if "attention" in parts:
        passed.append(measure_attention(options.tokens))
    print("ok" if all(passed) else "FAILED")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())

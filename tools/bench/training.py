"""Times a training step under eager PyTorch, Inductor and frit, and measures its peak memory.

The forward and backward passes are compiled, and all share PyTorch's fused AdamW. Dropout is off,
so that gradients can be compared. Memory is the resident set of a process for each backend.
"""

import argparse
import ctypes
import gc
import re
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import frit
from bench import compare, workloads
from bench.processes import in_new_process

MODELS = {"minilm": workloads.minilm, "resnet18": workloads.resnet18}
BACKENDS = ("eager", "inductor", "frit")
#: Rounding flips some ReLUs, so even eager's gradients stray from those of float64.
TIMES_EAGERS_ERROR = 4
M_MMAP_THRESHOLD = -3


class Trainer:
    """Every trainer of one model starts from the same weights, and has the same batch."""

    def __init__(self, name: str, batch: int, backend: str, *, exact: bool = False) -> None:
        torch.manual_seed(0)
        model, (inputs,) = MODELS[name](batch)
        assert isinstance(model, nn.Module)
        with torch.no_grad():
            *rows, classes = model(inputs).shape
        self._labels = torch.randint(classes, rows).flatten()
        self._inputs = inputs.double() if exact and inputs.is_floating_point() else inputs
        self._model = (model.double() if exact else model).train()
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        self._loss = compare.prepare(self._eager_loss, backend)
        self._optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def _eager_loss(self) -> Tensor:
        return nn.functional.cross_entropy(self._model(self._inputs).flatten(0, -2), self._labels)

    def gradients(self) -> list[Tensor]:
        parameters = list(self._model.parameters())
        return list(torch.autograd.grad(self._loss(), parameters, materialize_grads=True))

    def step(self) -> None:
        self._loss().backward()
        self._optimizer.step()
        self._optimizer.zero_grad()


def gradient_error(got: list[Tensor], want: list[Tensor]) -> float:
    """The worst parameter's. One whose true gradient is zero is judged by the typical one's."""
    norms = torch.stack([each.norm() for each in want])
    errors = torch.stack([(a - b).norm() for a, b in zip(got, want, strict=True)])
    return float((errors / norms.clamp(min=norms.median() / 100)).max())


def status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def resident_memory(work: Callable[[], object]) -> tuple[int, int]:
    """The process's bytes once all that is cached has been given back, and their peak in `work`."""
    gc.collect()
    frit.release_cached_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    at_rest = status_bytes("VmRSS")
    work()
    return at_rest, status_bytes("VmHWM")


def memory_of_steps(name: str, batch: int, backend: str) -> tuple[int, int]:
    # Freed tensors go back to the system at once, so that the heap's holes count for no one.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 64 << 10)
    trainer = Trainer(name, batch, backend)
    trainer.step()

    def two_steps() -> None:
        """The second also holds whatever the first has left cached."""
        trainer.step()
        trainer.step()

    return resident_memory(two_steps)


def measure(name: str, batch: int) -> bool:
    torch.compiler.reset()
    exact = Trainer(name, batch, "eager", exact=True).gradients()
    trainers = {backend: Trainer(name, batch, backend) for backend in BACKENDS}
    errors = {b: gradient_error(each.gradients(), exact) for b, each in trainers.items()}
    tolerance = max(compare.TOLERANCE, TIMES_EAGERS_ERROR * errors["eager"])
    times = compare.time_in_turns([each.step for each in trainers.values()], rounds=5)
    seconds = dict(zip(BACKENDS, times, strict=True))
    print(f"{name}, in batches of {batch}")
    print("backend   step ms  process peak MB  above rest MB  gradient error")
    added = {}
    for backend in BACKENDS:
        at_rest, peak = in_new_process(memory_of_steps, name, batch, backend)
        added[backend] = peak - at_rest
        print(
            f"{backend:8} {seconds[backend] * 1e3:8.1f} {peak / 1e6:16.0f}",
            f"{added[backend] / 1e6:14.0f} {errors[backend]:15.1e}",
            "" if errors[backend] < tolerance else f" WRONG: above {tolerance:.1e}",
            flush=True,
        )
    speedup, memory = seconds["inductor"] / seconds["frit"], added["frit"] / added["inductor"]
    print(f"frit has {speedup:.2f}x Inductor's speed, and adds {memory:.2f}x its memory\n")
    return all(error < tolerance for error in errors.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    compare.require_vectorized_inductor()
    compare.keep_freed_memory()
    passed = [measure(name, options.batch) for name in ([options.only] if options.only else MODELS)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())

"""One workload in one dtype, under frit, eager PyTorch and Inductor: checked, and then timed."""

import copy
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

import frit
from gpu.build import build, converted
from gpu.cases import Case
from gpu.results import COPY, EAGER, FRIT, INDUCTOR, TUNED, Measurement

Function = Callable[..., Any]
Arguments = tuple[Tensor, ...]

ROUNDS = 5
SECONDS_PER_TURN = 0.03
MOST_CALLS_PER_TURN = 500
#: Inductor records a CUDA graph in its second call, and replays it from the third.
WARM_UP_CALLS = 3
COPY_BYTES = {"cuda": 1 << 30, "cpu": 1 << 22}
#: A result may be this far from float32 eager's, or twice as far as eager's in the same dtype.
LEAST_TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 2**-8}


def seconds_per_call(function: Function, args: Arguments, calls: int) -> float:
    """The calls are queued back to back, so the host's time counts only where the GPU waits."""
    function(*args)
    if not args[0].is_cuda:
        started = time.perf_counter()
        for _ in range(calls):
            function(*args)
        return (time.perf_counter() - started) / calls
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(calls):
        function(*args)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / calls


def time_in_turns(calls: dict[str, tuple[Function, Arguments]]) -> dict[str, list[float]]:
    counts = {
        name: min(MOST_CALLS_PER_TURN, int(SECONDS_PER_TURN / seconds_per_call(*call, 2)) + 1)
        for name, call in calls.items()
    }
    rounds = [
        {name: seconds_per_call(*call, counts[name]) for name, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    return {name: [each[name] for each in rounds] for name in calls}


def observe(function: Function, args: Arguments, dtype: torch.dtype) -> list[Tensor]:
    """The result and the arguments afterwards, from a call on copies of them."""
    args = converted(args, dtype)
    return [function(*args).clone(), *args]


def distance(got: list[Tensor], want: list[Tensor]) -> float:
    """The largest relative error of a tensor, in the 2-norm. It is NaN if any is."""
    if [x.shape for x in got] != [x.shape for x in want]:
        raise ValueError(f"the result has shape {list(got[0].shape)}, not {list(want[0].shape)}")
    pairs = [(a.float(), b.float()) for a, b in zip(got, want, strict=True)]
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max())


def least_traffic(function: Function, args: Arguments, dtype: torch.dtype) -> int:
    """Bytes, if each argument is read once, and each result or changed argument written once."""
    after = converted(args, dtype)
    result = function(*after)
    written = [x for x, before in zip(after, args, strict=True) if not torch.equal(x, before)]
    if not any(result is x for x in written):
        written.append(result)
    return sum(x.nbytes for x in [*args, *written])


class Comparison:
    def __init__(self, case: Case, dtype: str, rehearsal: bool) -> None:
        self._case = case
        self._dtype: torch.dtype = getattr(torch, dtype)
        self._device = "cpu" if rehearsal else "cuda"
        self._tiny = rehearsal
        self._function = self._build()[0]
        self._entries: dict[str, Function] = {}
        self.result = Measurement(case.name, dtype)

    def enter(self, name: str) -> None:
        """Compiles a entry and checks it. One that fails or is wrong is not timed."""
        with self._noting_failure(name):
            function = self._compiled(name)
            args = self._build()[1]
            started, fallbacks = time.perf_counter(), frit.stats().fallback_ops
            function(*args)
            self.result.first_call[name] = time.perf_counter() - started
            if left := frit.stats().fallback_ops - fallbacks:
                self.result.notes.append(f"frit left {left} ops to PyTorch")
            for _ in range(WARM_UP_CALLS):
                function(*args)
            del args
            self._check(name, function)
            self._entries[name] = function
        torch.cuda.empty_cache()

    def time(self) -> None:
        args = self._build()[1]
        self.result.shape = list(args[0].shape)
        self.result.least_bytes = least_traffic(self._function, args, self._dtype)
        source = torch.rand(COPY_BYTES[self._device] // 4, device=self._device)
        calls = {name: (function, args) for name, function in self._entries.items()}
        calls[COPY] = (Tensor.copy_, (torch.empty_like(source), source))
        rounds = time_in_turns(calls)
        self.result.copy_rate = 2 * source.nbytes / statistics.median(rounds.pop(COPY))
        for name, times in rounds.items():
            self.result.seconds[name] = statistics.median(times)
            self.result.spread[name] = (max(times) - min(times)) / statistics.median(times)

    def _build(self) -> tuple[Any, Any]:
        """Each call draws new arguments."""
        return build(self._case, self._dtype, self._device, self._tiny)

    def _compiled(self, name: str) -> Function:
        function: Function = self._function
        if name == EAGER:
            return function
        backend = "frit" if name == FRIT else INDUCTOR
        mode = self._case.tuned_mode if name == TUNED else None
        return torch.compile(function, backend=backend, mode=mode, fullgraph=True, dynamic=False)

    def _check(self, name: str, function: Function) -> None:
        args = self._build()[1]
        # This comes first, or memory that it fails to write could still hold the right answer.
        got = observe(function, args, self._dtype)
        want = self._reference(args)
        error = self.result.errors[name] = distance(got, want)
        del got
        eagers = distance(observe(self._function, args, self._dtype), want)
        tolerance = max(LEAST_TOLERANCE[self._dtype], 2 * eagers)
        if not error <= tolerance:
            raise ValueError(f"wrong result: relative error {error:.1e}, above {tolerance:.1e}")

    def _reference(self, args: Arguments) -> list[Tensor]:
        function = self._function
        if isinstance(function, torch.nn.Module):
            function = copy.deepcopy(function).float()
        # cuDNN would round the operands of a convolution to TF32.
        with torch.backends.cudnn.flags(enabled=False):
            return observe(function, args, torch.float32)

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.result.failures[name] = f"{type(error).__name__}: {error}"

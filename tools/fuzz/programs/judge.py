"""Decides whether frit is at fault on a program."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import frit
from fuzz.programs.memory import peak_megabytes
from fuzz.programs.program import Compiler, Observation, Program, observe
from fuzz.programs.rounding import Noise

#: An element that is this near to eager's, as a share of itself, needs no second look.
NEAR = 1e-5
#: Any other may be off by twice as much as some noisy run is. Two or three runs explain most
#: programs, and a value on the edge of a branch keeps to its side in all of them once in 2^28.
MOST_TRIALS = 28
#: For the peak memory, in relation to eager's. Threads' stacks and the allocator take the spare.
TIMES_EAGERS_MEMORY = 1.25
SPARE_MEGABYTES = 32


class UnfitError(Exception):
    """PyTorch itself cannot run the program, or cannot trace it."""


def fault_of(program: Program, backend: Any = "frit") -> str | None:
    if program.is_large:
        eagers = _in_eager(lambda: peak_megabytes(program))
        return _judged(program, backend, functools.partial(_excess, program, eagers))
    wanted = _in_eager(lambda: observe(program, torch.float32))
    return _judged(program, backend, functools.partial(_difference, program, wanted))


def _in_eager(run: Callable[[], Any]) -> Any:
    try:
        return run()
    except (RuntimeError, NameError, IndexError, ValueError) as error:
        raise UnfitError("eager raises") from error


def _compiler(program: Program, backend: Any) -> Compiler:
    torch.compiler.reset()
    options = {"freezing": True} if program.is_frozen and backend == "frit" else None
    return functools.partial(
        torch.compile, backend=backend, fullgraph=True, dynamic=program.is_dynamic, options=options
    )


def _judged(program: Program, backend: Any, check: Callable[[Compiler], str | None]) -> str | None:
    """A clear error is no fault where tracing alone raises. A wrong value always is."""
    try:
        return check(_compiler(program, backend))
    except Exception as error:
        fault = f"it raises {type(error).__name__}: {error}"
    try:
        observe(program, torch.float32, _compiler(program, "aot_eager"))
    except Exception as error:
        raise UnfitError("aot_eager raises too") from error
    return fault


def _excess(program: Program, eagers: int, compiler: Compiler) -> str | None:
    ours = peak_megabytes(program, compiler)
    fits = ours <= TIMES_EAGERS_MEMORY * eagers + SPARE_MEGABYTES
    return None if fits else f"it needs {ours} MB, and eager {eagers} MB"


def _difference(program: Program, wanted: Observation, compiler: Compiler) -> str | None:
    fallbacks = frit.stats().fallback_ops
    found = observe(program, torch.float32, compiler)
    if frit.stats().fallback_ops > fallbacks:  # What PyTorch runs rounds each 16-bit step.
        wanted = observe(program, torch.float32, lambda function: function)
    if wanted.error and not found.error:
        return f"only eager raises {wanted.error!r}"
    if found.error and (not wanted.error or isinstance(found.error, frit.InternalError)):
        return f"it raises {found.error!r}"
    doubts = {}
    for name, want in wanted.tensors.items():
        # A result that needs no gradient in eager may claim one here, which is then zero.
        got = found.tensors.setdefault(name, torch.zeros_like(want))
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{name} is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
        # A call that raises may skip the writes that eager made before it raised.
        if name not in found.unwritten:
            doubts[name] = ~torch.isclose(got, want, NEAR, 0, equal_nan=True)
    return _unexplained(program, found.tensors, wanted.tensors, _remaining(doubts))


def _remaining(doubts: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: doubt for name, doubt in doubts.items() if doubt.any()}


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """Infinite unless both are finite, or both the same infinity, or both NaN."""
    same = (a == b) | (a.isnan() & b.isnan())
    return (a - b).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)


def _unexplained(
    program: Program, found: dict[str, Tensor], wanted: dict[str, Tensor], doubts: dict[str, Tensor]
) -> str | None:
    """Describes an element in doubt that is further from float64's than rounding could take it."""
    if not doubts:
        return None
    exact = observe(program, torch.float64).tensors
    other = wanted
    for trial in range(MOST_TRIALS + 1):
        if trial > 0:
            with Noise(trial):
                other = observe(program, torch.float64).tensors
        for name, doubt in doubts.items():
            got, truth, sample = (each[name][doubt].double() for each in (found, exact, other))
            doubt[doubt.clone()] = _distance(got, truth) > 2 * _distance(sample, truth)
        if not (doubts := _remaining(doubts)):
            return None
    name, doubt = next(iter(doubts.items()))
    at = tuple(doubt.nonzero()[0].tolist())
    got, want, truth = (each[name][at] for each in (found, wanted, exact))
    return (
        f"{name}: {doubt.sum()} of {doubt.numel()} elements differ. "
        f"{list(at)} is {got:.8g}, in eager {want:.8g}, and in float64 {truth:.8g}"
    )

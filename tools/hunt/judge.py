"""Decides whether frit is at fault on a program, and shrinks one on which it is."""

import dataclasses
import functools
import re
from collections.abc import Iterator

import torch
from torch import Tensor

from hunt.program import Program

TOLERANCE = 1e-4
#: A program that amplifies rounding errors may also be off by this many times eager's own error.
TIMES_EAGERS_ERROR = 10


class UnfitError(Exception):
    """PyTorch itself cannot run the program, or cannot trace it to eager's results."""


def fault_of(program: Program, backend: str = "frit") -> str | None:
    try:
        wanted, exact = (program.observe(real) for real in (torch.float32, torch.float64))
    except (RuntimeError, NameError, IndexError, ValueError) as error:
        raise UnfitError("eager raises") from error
    fault = _difference(program, backend, wanted, exact)
    if fault and _difference(program, "aot_eager", wanted, exact):
        raise UnfitError("aot_eager differs too")
    return fault


def _difference(
    program: Program, backend: str, wanted: dict[str, Tensor], exact: dict[str, Tensor]
) -> str | None:
    torch.compiler.reset()
    options = {"freezing": True} if program.is_frozen and backend == "frit" else None
    prepare = functools.partial(
        torch.compile, backend=backend, fullgraph=True, dynamic=program.is_dynamic, options=options
    )
    try:
        found = program.observe(torch.float32, prepare)
    except Exception as error:
        return f"it raises {type(error).__name__}: {error}"
    for name, want in wanted.items():
        # A result that needs no gradient in eager may claim one here, which is then zero.
        got = found.get(name, torch.zeros_like(want))
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{name} is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
        if want.numel() != 0:
            error_of_eager = (want - exact[name]).abs().max()
            allowed = TOLERANCE * (1 + want.abs().max()) + TIMES_EAGERS_ERROR * error_of_eager
            if not (distance := (got - want).abs().max()) <= allowed:
                return f"{name} is off by {distance:.3g}"
    return None


def _bypassed(program: Program, place: int) -> Iterator[Program]:
    """Without a line that names a value: its readers take one of its operands instead."""
    name, _, expression = program.body[place].partition(" = ")
    if not name.isidentifier():
        return
    for operand in re.findall(r"\b[a-z]\d+\b", expression):
        rename = functools.partial(re.sub, rf"\b{name}\b", operand)
        body = (*program.body[:place], *map(rename, program.body[place + 1 :]))
        yield dataclasses.replace(program, body=body, results=tuple(map(rename, program.results)))


def _smaller(program: Program) -> Iterator[Program]:
    for place in range(len(program.results)):
        results = program.results[:place] + program.results[place + 1 :]
        yield dataclasses.replace(program, results=results)
    for place in reversed(range(len(program.body))):
        yield dataclasses.replace(program, body=program.body[:place] + program.body[place + 1 :])
    for place in range(len(program.body)):
        yield from _bypassed(program, place)
    if program.is_dynamic:
        yield dataclasses.replace(program, is_dynamic=False)
    if program.is_frozen:
        yield dataclasses.replace(program, is_frozen=False)


def shrink(program: Program, backend: str = "frit") -> Program:
    def still_fails(candidate: Program) -> bool:
        try:
            return fault_of(candidate, backend) is not None
        except UnfitError:
            return False

    while smaller := next(filter(still_fails, _smaller(program)), None):
        program = smaller
    return program

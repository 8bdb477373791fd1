"""Drops parts of a program for as long as frit is at fault on it."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any

from fuzz.programs.judge import UnfitError, fault_of
from fuzz.programs.program import Program


def _bypassed(program: Program, place: int) -> Iterator[Program]:
    """Without a line that names a value: its readers take one of its operands instead."""
    name, _, expression = program.body[place].partition(" = ")
    if not name.isidentifier():
        return
    for operand in re.findall(r"\b[a-z]\d+\b", expression):
        rename = functools.partial(re.sub, rf"\b{name}\b", operand)
        body = (*program.body[:place], *map(rename, program.body[place + 1 :]))
        yield dataclasses.replace(program, body=body, results=tuple(map(rename, program.results)))


def _without_one(lines: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (lines[:place] + lines[place + 1 :] for place in reversed(range(len(lines))))


def _smaller(program: Program) -> Iterator[Program]:
    yield from (dataclasses.replace(program, results=x) for x in _without_one(program.results))
    yield from (dataclasses.replace(program, body=x) for x in _without_one(program.body))
    yield from (dataclasses.replace(program, changes=x) for x in _without_one(program.changes))
    for place in range(len(program.body)):
        yield from _bypassed(program, place)
    if program.is_dynamic:
        yield dataclasses.replace(program, is_dynamic=False)
    if program.is_frozen:
        yield dataclasses.replace(program, is_frozen=False)


def shrink(program: Program, backend: Any = "frit") -> Program:
    def still_fails(candidate: Program) -> bool:
        try:
            return fault_of(candidate, backend) is not None
        except UnfitError:
            return False

    while smaller := next(filter(still_fails, _smaller(program)), None):
        program = smaller
    return program

"""A program as lines of Python, and all that a caller can observe of a run of it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fuzz.programs.names import names_for

Function = Callable[..., Sequence[Tensor]]
Compiler = Callable[[Function], Function]

#: This change makes each line that reads `gate` raise. Such lines name their values e0, e1, ...
CLOSE_GATE = "gate.zero_()"


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    #: These lines make the arguments, some of which are views of others.
    setup: tuple[str, ...]
    arguments: tuple[str, ...]
    body: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    #: These lines run between the two calls.
    changes: tuple[str, ...] = ()
    is_dynamic: bool = False
    is_frozen: bool = False
    #: It is judged by its peak memory, and not by its values.
    is_large: bool = False

    @property
    def gated(self) -> list[str]:
        """These are always returned, since a bad value need raise only if it reaches a result."""
        return [line.split()[0] for line in self.body if line.startswith("e")]

    @property
    def returned(self) -> list[str]:
        return list(dict.fromkeys([*self.results, *self.gated]))

    def definition(self) -> str:
        lines = [*self.body, f"return [{', '.join(self.returned)}]"]
        return "\n    ".join([f"def program({', '.join(self.arguments)}):", *lines])

    def __str__(self) -> str:
        options = f"# dynamic={self.is_dynamic}, freezing={self.is_frozen}. Between the calls:"
        return "\n".join([*self.setup, self.definition(), options, *(self.changes or ["pass"])])


class Run:
    """A program with arguments of its own, eager unless there is a compiler."""

    def __init__(
        self, program: Program, real: torch.dtype, compiler: Compiler | None = None
    ) -> None:
        self._program = program
        self.names: dict[str, Any] = names_for(program.seed, real, compiler is not None)
        exec("\n".join([*program.setup, program.definition()]), self.names)
        self._function = compiler(self.names["program"]) if compiler else self.names["program"]

    @property
    def arguments(self) -> dict[str, Tensor]:
        return {name: self.names[name] for name in self._program.arguments}

    def change(self) -> None:
        with torch.no_grad():
            exec("\n".join(self._program.changes), self.names)

    def call(self) -> dict[str, Tensor]:
        """The arguments afterwards, the results, the gradients, and which share storage."""
        arguments = self.arguments
        results = self._function(*arguments.values())
        named = zip(self._program.returned, results, strict=True)
        seen = arguments | {f"result {name}": each for name, each in named}
        return seen | {"aliasing": _aliasing(list(seen.values()))} | _gradients(arguments, results)


@dataclasses.dataclass
class Observation:
    tensors: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    #: What the second call raised, once the gate was closed.
    error: Exception | None = None
    #: The arguments which that call left as they were.
    unwritten: set[str] = dataclasses.field(default_factory=set)


def observe(program: Program, real: torch.dtype, compiler: Compiler | None = None) -> Observation:
    """Calls it twice, since the second call finds what the first has changed or kept."""
    run = Run(program, real, compiler)
    first = _copies(run.call(), "first")
    run.change()
    if not program.gated or CLOSE_GATE not in program.changes:
        return Observation(first | _copies(run.call(), "second"))
    before = _copies(run.arguments, "second")
    try:
        return Observation(first | _copies(run.call(), "second"))
    except Exception as error:
        after = _copies(run.arguments, "second")
        unwritten = {name for name, each in after.items() if each.equal(before[name])}
        return Observation(first | after, error.with_traceback(None), unwritten)


def _copies(tensors: dict[str, Tensor], call: str) -> dict[str, Tensor]:
    """A complex tensor is judged by its parts."""
    copies = {f"{name}, {call} call": each.detach().clone() for name, each in tensors.items()}
    return {name: torch.view_as_real(x) if x.is_complex() else x for name, x in copies.items()}


def _weights(result: Tensor) -> Tensor:
    angles = torch.arange(result.numel()).view(result.shape)
    return ((angles * 1j).exp() if result.is_complex() else angles.cos()).to(result.dtype)


def _gradients(arguments: dict[str, Tensor], results: Sequence[Tensor]) -> dict[str, Tensor]:
    leaves = {name: each for name, each in arguments.items() if each.requires_grad and each.is_leaf}
    results = [each for each in results if each.requires_grad]
    if not results:
        return {}
    weights = list(map(_weights, results))
    found = torch.autograd.grad(results, list(leaves.values()), weights, materialize_grads=True)
    return {f"gradient of {name}": each for name, each in zip(leaves, found, strict=True)}


def _aliasing(tensors: list[Tensor]) -> Tensor:
    """For each, the first with the same storage."""
    storages = [each.untyped_storage().data_ptr() for each in tensors]
    return torch.tensor([storages.index(each) for each in storages])

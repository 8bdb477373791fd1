"""The steps that run one graph. They pass values through the slots of a list."""

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import fx

from frit._native import Error, Launch, Program
from frit.internals import empty_strided, is_plain, reinterpret
from frit.meta import Meta, torch_dtype

Values = list[Any]


@dataclasses.dataclass(frozen=True)
class Slot:
    """Marks the arguments of a PyTorch call that are read from the list."""

    index: int


class Step(Protocol):
    @property
    def reads(self) -> Sequence[int]: ...

    def run(self, values: Values) -> None: ...


def reader(slots: Sequence[int]) -> Callable[[Values], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _layout(meta: Meta) -> tuple[tuple[int, ...], tuple[int, ...], torch.dtype]:
    return meta.shape, meta.strides, torch_dtype(meta.dtype)


def launch(program: Program, reads: Sequence[int], outputs: Sequence[Meta], first: int) -> Step:
    """Runs a program into new tensors, which go to the slots from `first` on."""
    return Launch(program, reads, empty_strided, [_layout(each) for each in outputs], first)


class View:
    """Another look at the storage of a tensor, with the same dtype."""

    def __init__(self, base: int, base_meta: Meta, meta: Meta, result: int) -> None:
        self.reads = [base]
        self._base = base
        self._layout = (meta.shape, meta.strides, meta.offset - base_meta.offset)
        self._result = result

    def run(self, values: Values) -> None:
        values[self._result] = reinterpret(values[self._base], *self._layout)


class Call:
    """Calls PyTorch."""

    def __init__(self, function: Callable[..., Any], arguments: Any, result: int) -> None:
        found: list[Any] = []
        fx.node.map_aggregate(arguments, found.append)
        self.reads = [each.index for each in found if isinstance(each, Slot)]
        self._function = function
        self._arguments = arguments
        self._result = result

    def run(self, values: Values) -> None:
        args, kwargs = fx.node.map_aggregate(
            self._arguments, lambda each: values[each.index] if isinstance(each, Slot) else each
        )
        values[self._result] = self._function(*args, **kwargs)


class Conform:
    """Gives tensors that nothing has vouched for the layouts that kernels were compiled for."""

    def __init__(self, expected: Mapping[int, Meta]) -> None:
        self.reads = list(expected)
        self._layouts = [(slot, _layout(meta)) for slot, meta in expected.items()]

    def run(self, values: Values) -> None:
        for slot, layout in self._layouts:
            tensor = values[slot]
            if (tensor.shape, tensor.stride(), tensor.dtype) != layout or not is_plain(tensor):
                values[slot] = _restride(tensor, *layout)


def _restride(
    tensor: torch.Tensor, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    if tensor.shape != shape or tensor.dtype != dtype or not tensor.is_cpu:
        raise Error(
            f"frit: PyTorch traced a CPU tensor of {dtype} {list(shape)}, and produced a "
            f"{tensor.device.type} tensor of {tensor.dtype} {list(tensor.shape)}. If it comes from "
            "a custom op or a hook, make that agree with what is traced."
        )
    axes = zip(shape, strides, tensor.stride(), strict=True)
    if is_plain(tensor) and all(size == 1 or wanted == found for size, wanted, found in axes):
        return tensor
    copy = empty_strided(shape, strides, dtype)
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    copy[once].copy_(tensor[once])
    return copy


class Release:
    """Lets go of values that no later step reads."""

    reads = ()

    def __init__(self, slots: Sequence[int]) -> None:
        self._slots = slots

    def run(self, values: Values) -> None:
        for slot in self._slots:
            values[slot] = None


def with_releases(steps: Sequence[Step], kept: Sequence[int]) -> list[Step]:
    needed = set(kept)
    backwards: list[Step] = []
    for step in reversed(steps):
        if backwards and (dead := set(step.reads) - needed):
            backwards.append(Release(sorted(dead)))
        needed.update(step.reads)
        backwards.append(step)
    return backwards[::-1]


class Plan:
    """A graph for one set of sizes. The list is its arguments, followed by `rest`."""

    def __init__(self, rest: Values, steps: Sequence[Step], outputs: Sequence[int]) -> None:
        self._rest = rest
        self._steps = [step.run for step in with_releases(steps, outputs)]
        self._read_outputs = reader(outputs)

    def run(self, arguments: Values) -> Sequence[Any]:
        values = arguments + self._rest
        arguments.clear()
        for step in self._steps:
            step(values)
        return self._read_outputs(values)

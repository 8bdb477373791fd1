"""The commands that run one graph. They pass values through the slots of a list."""

import collections
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import fx

from frit._native import Error, Launch, Profiler, Program
from frit.torch.internals import is_plain, is_profiling, profiler_event, reinterpret
from frit.torch.runtime import devices

Values = list[Any]

_PROFILER = Profiler(is_profiling, profiler_event)


@dataclasses.dataclass(frozen=True)
class Slot:
    """Marks the arguments of a PyTorch call that are read from the list."""

    index: int


class Command(Protocol):
    @property
    def reads(self) -> Sequence[int]: ...

    def run(self, values: Values) -> None: ...


def reader(slots: Sequence[int]) -> Callable[[Values], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def launch(
    program: Program,
    device: torch.device,
    *,
    reads: Sequence[int],
    sizes: int,
    layouts: Sequence[int],
    first: int,
) -> Command:
    """Runs a program into new tensors, which go to the slots from `first` on.

    The slot `sizes` has the values of its symbols, and each of `layouts` the shape, strides and
    dtype of an output.
    """
    allocate, gpu = devices.allocator(device), devices.gpu(device)
    return Launch(program, reads, sizes, allocate, layouts, first, gpu, _PROFILER)


class View:
    """Another look at the storage of a tensor. A slot has its shape, strides and added offset."""

    def __init__(self, base: int, geometry: int, result: int, may_be_saved: bool) -> None:
        self.reads = [base]
        self._look = _reinterpret_with_version if may_be_saved else reinterpret
        self._base = base
        self._geometry = geometry
        self._result = result

    def run(self, values: Values) -> None:
        values[self._result] = self._look(values[self._base], *values[self._geometry])


def _reinterpret_with_version(
    base: torch.Tensor, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
) -> torch.Tensor:
    """Slower, but shares the counter by which autograd sees that a saved tensor was written."""
    return base.as_strided(shape, strides, base.storage_offset() + offset).detach()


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

    def __init__(self, expected: Sequence[tuple[int, int, torch.device]]) -> None:
        """Takes the slot of each tensor, the slot of its layout, and its device."""
        self.reads = [slot for slot, _, _ in expected]
        self._expected = expected

    def run(self, values: Values) -> None:
        for slot, layout, device in self._expected:
            tensor = values[slot]
            found = tensor.shape, tensor.stride(), tensor.dtype
            if found != values[layout] or tensor.device != device or not is_plain(tensor):
                values[slot] = _restride(tensor, device, *values[layout])


def _restride(
    tensor: torch.Tensor,
    device: torch.device,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: torch.dtype,
) -> torch.Tensor:
    if tensor.shape != shape or tensor.dtype != dtype or tensor.device != device:
        raise Error(
            f"frit: PyTorch traced a {device} tensor of {dtype} {list(shape)}, and produced a "
            f"{tensor.device} tensor of {tensor.dtype} {list(tensor.shape)}. If it comes from "
            "a custom op or a hook, make that agree with what is traced. A size that depends on "
            "the data is traced as equal to any that it meets, and does not broadcast."
        )
    axes = zip(shape, strides, tensor.stride(), strict=True)
    if is_plain(tensor) and all(size == 1 or wanted == found for size, wanted, found in axes):
        return tensor
    copy = devices.allocator(device)(shape, strides, dtype)
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    copy[once].copy_(tensor[once])
    return copy


class Release:
    """Lets go of values that no later command reads."""

    reads = ()

    def __init__(self, slots: Sequence[int]) -> None:
        self._slots = slots

    def run(self, values: Values) -> None:
        for slot in self._slots:
            values[slot] = None


def with_releases(
    commands: Sequence[Command], kept: Sequence[int], within_launches: bool
) -> list[Command]:
    needed = set(kept)
    backwards: list[Command] = []
    for command in reversed(commands):
        if backwards and (dead := set(command.reads) - needed):
            backwards.append(Release(sorted(dead)))
        if within_launches and isinstance(command, Launch):
            counts = collections.Counter(reads := command.reads)
            command.releases = [slot not in needed and counts[slot] == 1 for slot in reads]
        needed.update(command.reads)
        backwards.append(command)
    return backwards[::-1]


class Plan:
    """A compiled graph. The list is its arguments, and what `rest` gives for the call's sizes."""

    def __init__(
        self,
        rest: Callable[..., Values],
        commands: Sequence[Command],
        outputs: Sequence[int],
        owns_arguments: bool,
    ) -> None:
        """If nothing else holds its arguments, it pays to free them in the middle of a launch."""
        self._rest = rest
        self._commands = [
            command.run for command in with_releases(commands, outputs, owns_arguments)
        ]
        self._read_outputs = reader(outputs)

    def run(self, arguments: Values, sizes: Sequence[object]) -> Sequence[Any]:
        values = arguments + self._rest(*sizes)
        arguments.clear()
        for command in self._commands:
            command(values)
        return self._read_outputs(values)

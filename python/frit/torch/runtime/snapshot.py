"""Notices that frozen tensors have changed, without reading all of them.

PyTorch counts most writes in a tensor's version. It leaves out those of fused optimizers, which a
hook reports, and those of batch norm, `.data` and NumPy, which show in a CPU tensor's first bytes.
"""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.autograd.graph import increment_version
from torch.optim.optimizer import register_optimizer_step_post_hook

from frit.torch.internals import version_of

#: All of a typical vector of statistics, and little enough to compare in every call.
_WATCHED_BYTES = 2048
#: The version that each tensor subclass last had, by its id.
_outer_versions: dict[int, int] = {}


def passing_on_versions(function: Callable[..., Any], holders: Sequence[int]) -> Callable[..., Any]:
    """A write to a subclass, such as a quantized weight, counts in its version and in none of the
    tensors that it holds, which are what is frozen. `holders` are the positions of such arguments.
    """

    def call(*arguments: Any) -> Any:
        for outer in map(arguments.__getitem__, holders):
            version = 0 if outer.is_inference() else version_of(outer)
            if _outer_versions.get(id(outer), version) != version:
                increment_version(list(_held_by(outer)))
            _outer_versions[id(outer)] = version
        return function(*arguments)

    return call if holders else function


def holds_tensors(value: object) -> bool:
    return hasattr(value, "__tensor_flatten__")


def _held_by(outer: Any) -> Iterator[torch.Tensor]:
    for name in outer.__tensor_flatten__()[0]:
        inner = getattr(outer, name)
        if holds_tensors(inner):
            yield from _held_by(inner)
        elif isinstance(inner, torch.Tensor):
            yield inner


def addresses_of(tensors: Iterable[torch.Tensor]) -> tuple[int, ...]:
    return tuple(map(torch.Tensor.data_ptr, tensors))


class Snapshot:
    def __init__(self, tensors: Sequence[torch.Tensor], on_free: Callable[[], object]) -> None:
        """Calls `on_free` when the memory of one is freed, and its address may be reused."""

        def freed(_: object) -> None:
            on_free()

        self.times_matched = 0
        self._storages = [weakref.ref(each.untyped_storage(), freed) for each in tensors]
        self._bases = [each.untyped_storage().data_ptr() for each in tensors]
        self._addresses = addresses_of(tensors)
        self._versions = list(map(version_of, tensors))
        self._starts = list(map(_start_of, tensors))
        self._bytes = list(map(bytes, self._starts))
        self._all_bytes = b"".join(self._bytes)
        _watched().add(self)

    @property
    def is_freed(self) -> bool:
        """Also if a storage has moved, as `share_memory_` makes it do."""
        storages = [storage() for storage in self._storages]
        return [None if each is None else each.data_ptr() for each in storages] != self._bases

    def matches(self, tensors: Sequence[torch.Tensor]) -> bool:
        """For tensors at the same addresses."""
        self.times_matched += 1
        versions = list(map(version_of, tensors))
        return versions == self._versions and b"".join(self._starts) == self._all_bytes

    def changes(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """The positions of those that differ."""
        return [
            index
            for index, tensor in enumerate(tensors)
            if self._storages[index]() is not tensor.untyped_storage()
            or self._addresses[index] != tensor.data_ptr()
            or self._versions[index] != version_of(tensor)
            or self._bytes[index] != bytes(_start_of(tensor))
        ]

    def note_writes(self, storages: set[int]) -> None:
        """Takes the ids of storages."""
        for index, storage in enumerate(self._storages):
            if id(storage()) in storages:
                self._versions[index] = -1


def _start_of(tensor: torch.Tensor) -> Any:
    """A live view of its first bytes. Reading a GPU's would mean waiting for it."""
    left = tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.element_size()
    size = min(tensor.nbytes, int(left), _WATCHED_BYTES) if tensor.is_cpu else 0
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size > 0 else b""


@functools.cache
def _watched() -> weakref.WeakSet[Snapshot]:
    """All snapshots. The first one starts the watch on optimizers."""
    register_optimizer_step_post_hook(_after_step)
    return weakref.WeakSet()


def _after_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if torch.compiler.is_compiling():  # A compiled step counts its writes.
        return
    fused = [group["params"] for group in optimizer.param_groups if group.get("fused")]
    if written := {id(each.untyped_storage()) for group in fused for each in group}:
        for snapshot in list(_watched()):
            snapshot.note_writes(written)

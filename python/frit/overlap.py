"""Notices a call in which an input that is mutated shares memory with another input.

A graph computes everything from its inputs as they were before the call. That is what eager PyTorch
gives only if the inputs are as separate as when they were traced, and Dynamo does not guard that.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from frit._native import Error, size_of
from frit.internals import may_share_elements
from frit.meta import Meta
from frit.plan import Values, reader

_address_of = torch.Tensor.data_ptr


class OverlapError(Error):
    """Raised before the graph has had any effect."""


class CheckOverlap:
    """The first step of a graph that mutates its inputs."""

    def __init__(self, inputs: Mapping[int, Meta], mutated: Collection[int]) -> None:
        self.reads = [slot for slot, meta in inputs.items() if meta.span() > 0]
        self._read = reader(self.reads)
        self._bytes = [inputs[slot].span() * size_of(inputs[slot].dtype) for slot in self.reads]
        self._is_mutated = [slot in mutated for slot in self.reads]
        self._known_apart: list[int] = []

    def run(self, values: Values) -> None:
        tensors = self._read(values)
        addresses = [*map(_address_of, tensors)]
        if addresses == self._known_apart:
            return
        for a, b in self._intersecting(addresses):
            if (self._is_mutated[a] or self._is_mutated[b]) and _overlap(tensors[a], tensors[b]):
                raise OverlapError(
                    "frit: an input that the function mutates shares memory with another input, "
                    "which it did not when the function was traced. Pass a clone of one of them."
                )
        self._known_apart = addresses

    def _intersecting(self, addresses: list[int]) -> Iterator[tuple[int, int]]:
        """The pairs whose ranges of addresses meet."""
        order = sorted(range(len(addresses)), key=addresses.__getitem__)
        for position, a in enumerate(order):
            end = addresses[a] + self._bytes[a]
            for later in range(position + 1, len(order)):
                if addresses[order[later]] >= end:
                    break
                yield a, order[later]


def _overlap(a: Any, b: Any) -> bool:
    """False for views that only interleave, such as two ranges of columns."""
    same_storage = a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return not same_storage or a.dtype != b.dtype or may_share_elements(a, b)

"""Notices a call in which an input that is mutated shares memory with another input.

A graph computes everything from its inputs as they were before the call. That is what eager PyTorch
gives only if the inputs are as separate as when they were traced, and Dynamo does not guard that.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch

from frit._native import Error
from frit.torch.internals import may_share_elements
from frit.torch.runtime.plan import Values, reader

_address_of = torch.Tensor.data_ptr


class OverlapError(Error):
    """Raised before the graph has had any effect."""


def has_address(value: object) -> bool:
    """Whether a traced input is one that can be checked. Its dtype need not be one of frit's."""
    return (
        isinstance(value, torch.Tensor)
        and value.layout == torch.strided
        and not value.is_nested
        and value.device.type in ("cpu", "cuda")
    )


class CheckOverlap:
    """The first command of a graph that mutates its inputs.

    The slot `lengths` holds, for each input, the bytes from its first element to its last.
    """

    def __init__(self, inputs: Sequence[int], lengths: int, mutated: Collection[int]) -> None:
        self.reads = inputs
        self._read = reader(inputs)
        self._lengths = lengths
        self._is_mutated = [slot in mutated for slot in inputs]
        self._known_apart: object = None

    def run(self, values: Values) -> None:
        tensors = self._read(values)
        ranges = [*map(_address_of, tensors)], values[self._lengths]
        if ranges == self._known_apart:
            return
        interleaved = False
        for a, b in _intersecting(*ranges):
            if self._is_mutated[a] or self._is_mutated[b]:
                if _overlap(tensors[a], tensors[b]):
                    raise OverlapError(
                        "frit: an input that the function mutates shares memory with another "
                        "input, which it did not when the function was traced. Pass a clone of one "
                        "of them."
                    )
                interleaved = True
        # Other symbolic sizes and strides could fill the same ranges differently.
        self._known_apart = None if interleaved else ranges


def _intersecting(addresses: Sequence[int], lengths: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The pairs whose ranges of addresses meet."""
    order = sorted(range(len(addresses)), key=addresses.__getitem__)
    for position, a in enumerate(order):
        end = addresses[a] + lengths[a]
        for later in range(position + 1, len(order)):
            if addresses[order[later]] >= end:
                break
            yield a, order[later]


def _overlap(a: Any, b: Any) -> bool:
    """False for views that only interleave, such as two ranges of columns."""
    if a.numel() == 0 or b.numel() == 0:
        return False
    same_storage = a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return not same_storage or a.dtype != b.dtype or may_share_elements(a, b)

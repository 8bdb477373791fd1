"""Gives the symbolic sizes of a graph the values of one call."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from frit.internals import expression_of
from frit.meta import Meta, Unsupported, frit_dtype

Number = bool | int | float
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, *_SYMBOLIC))


class Symbols:
    """Where a call's arguments hold the value of each symbolic expression of the inputs."""

    def __init__(self, inputs: Sequence[fx.Node], is_backward: bool) -> None:
        self._readers: dict[Any, Callable[[Sequence[Any]], Number]] = {}
        values = [node.meta.get("val") for node in inputs]
        for index, value in enumerate(values):
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                self._add_axes(index, value.shape, torch.Tensor.size)
                self._add_axes(index, value.stride(), torch.Tensor.stride)
        # A number that only stands for a storage offset would cause needless compiles.
        offsets = _offset_symbols(values) - self._readers.keys()
        for index, (node, value) in enumerate(zip(inputs, values, strict=True)):
            if not isinstance(value, _SYMBOLIC):
                continue
            expression = expression_of(value)
            if expression.free_symbols and (node.users or expression not in offsets):
                self._readers[expression] = operator.itemgetter(index)
        if is_backward:
            # What the forward graph found in its data may be new at every step.
            self._readers = {
                key: read for key, read in self._readers.items() if not free_unbacked_symbols(key)
            }
        self._unread = dict.fromkeys(offsets - self._readers.keys(), 0)
        self.exist = bool(self._readers)

    def _add_axes(self, index: int, numbers: Iterable[Any], read: Callable[..., Any]) -> None:
        def reader(axis: int) -> Callable[[Sequence[Any]], Any]:
            return lambda arguments: read(arguments[index], axis)

        for axis, number in enumerate(numbers):
            if isinstance(number, torch.SymInt):
                expression = expression_of(number)
                if not expression.free_symbols <= self._readers.keys():
                    self._readers.setdefault(expression, reader(axis))

    def read(self, arguments: Sequence[Any]) -> tuple[Number, ...]:
        return tuple([reader(arguments) for reader in self._readers.values()])

    def bind(self, values: Sequence[Number]) -> "Sizes":
        return Sizes(self._unread | dict(zip(self._readers, values, strict=True)))


def _offset_symbols(values: Iterable[object]) -> set[Any]:
    symbols = set()
    for value in values:
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            offset = value.storage_offset()
            if isinstance(offset, torch.SymInt):
                symbols |= expression_of(offset).free_symbols
    return symbols


class Sizes:
    """Evaluates what tracing recorded about each node. What depends on data is Unsupported."""

    def __init__(self, bindings: dict[Any, Number]) -> None:
        self._bindings = {key: sympy.sympify(value) for key, value in bindings.items()}
        self._numbers: dict[Any, Any] = {}
        self._metas: dict[fx.Node, Any] = {}

    def number(self, value: Any) -> Any:
        if not isinstance(value, _SYMBOLIC):
            return value
        expression = expression_of(value)
        if expression not in self._numbers:
            self._numbers[expression] = expression.xreplace(self._bindings)
        result = self._numbers[expression]
        if result.free_symbols:
            raise Unsupported("a size or a number depends on the data")
        if isinstance(value, torch.SymInt):
            return int(result)
        return float(result) if isinstance(value, torch.SymFloat) else bool(result)

    def meta(self, node: fx.Node) -> Any:
        """A Meta for a tensor, a list for several results, or the node's number."""
        if node not in self._metas:
            self._metas[node] = self._describe(node.meta.get("val"))
        return self._metas[node]

    def tensor(self, node: fx.Node) -> Meta | None:
        """None for anything but a tensor that frit can read."""
        try:
            meta = self.meta(node)
        except Unsupported:
            return None
        return meta if isinstance(meta, Meta) else None

    def _describe(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._describe(part) for part in value]
        if not isinstance(value, torch.Tensor):
            return self.number(value)
        if value.device.type != "cpu":
            raise Unsupported(f"frit has no {value.device.type} device")
        if value.layout != torch.strided or value.is_nested:
            raise Unsupported("frit has no sparse or nested tensors")
        if value.is_neg():
            raise Unsupported("frit has no negated views")
        return Meta(
            tuple(map(self.number, value.shape)),
            frit_dtype(value.dtype),
            tuple(map(self.number, value.stride())),
            self.number(value.storage_offset()),
        )

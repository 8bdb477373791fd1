"""Restates what tracing recorded about each node in frit's size symbols."""

import functools
import operator
from collections.abc import Callable, Mapping, Set
from typing import Any

import sympy
import torch
from torch import fx

from frit import _native as native
from frit._native import DType
from frit.torch import internals, nodes
from frit.torch.runtime import devices
from frit.torch.shapes.meta import Meta, Unsupported, Varying, frit_dtype
from frit.torch.shapes.symbols import SYMBOLIC, Number, Symbols

_LARGEST = 2**63 - 1

#: By the names of their classes in SymPy and in PyTorch.
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": native.smaller,
    "Max": native.larger,
}


class Sizes:
    """The `pinned` symbols get their `values` in one call. Those from data become Unsupported."""

    def __init__(self, symbols: Symbols, values: Mapping[Any, Number], pinned: Set[Any]) -> None:
        self.symbols = symbols
        self.pinned = pinned
        #: frit's symbols, by the expression whose value each takes in a call.
        self.native_symbols: dict[Any, int] = {}
        self._values = {symbol: sympy.sympify(value) for symbol, value in values.items()}
        constants = {symbol: self._values[symbol] for symbol in pinned - symbols.from_data}
        self._refused = pinned & symbols.from_data
        self._substitute = functools.cache(lambda expression: expression.xreplace(constants))
        self._sizes: dict[Any, int] = {}
        self._units: set[Any] = set()
        self._metas: dict[fx.Node, Any] = {}

    def number(self, value: Any) -> Any:
        """A Python number, a symbolic size or a Varying."""
        if not isinstance(value, SYMBOLIC):
            return value
        expression = self._expression(value)
        if isinstance(value, torch.SymInt):
            return self._size(expression)
        if isinstance(value, torch.SymFloat):
            return Varying(DType.Float64) if expression.free_symbols else float(expression)
        return Varying(DType.Bool) if expression.free_symbols else bool(expression)

    def meta(self, node: fx.Node) -> Any:
        """A Meta for a tensor, a list for several results, or the node's number."""
        if nodes.is_opaque(node):
            raise Unsupported("an operand is batched by vmap, or of a subclass of Tensor")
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

    def may_broadcast_a_symbol(self, node: fx.Node) -> bool:
        """Dynamo may guard that a size such as `s // 4` is one. frit stretches only constants."""
        values = [each.meta.get("val") for each in node.all_input_nodes] if self._units else []
        shapes = [value.shape for value in values if isinstance(value, torch.Tensor)]
        return any(self._expression(size) in self._units for shape in shapes for size in shape)

    def _describe(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._describe(part) for part in value]
        if not isinstance(value, torch.Tensor):
            return self.number(value)
        devices.require_supported(value.device)
        if value.layout != torch.strided or value.is_nested:
            raise Unsupported("frit has no sparse or nested tensors")
        if value.is_neg():
            raise Unsupported("frit has no negated views")
        shape = tuple(map(self._expression, value.shape))
        strides = (_unless_empty(self._expression(each), shape) for each in value.stride())
        return Meta(
            tuple(map(self._size, shape)),
            frit_dtype(value.dtype),
            tuple(map(self._size, strides)),
            self._size(self._expression(value.storage_offset())),
            value.device,
        )

    def _expression(self, number: Any) -> Any:
        if isinstance(number, int):
            return number
        if not self.symbols.determine(number) or (
            self._refused and self._refused & self.symbols.within(number)
        ):
            raise Unsupported("a size or a number depends on the data")
        return self._substitute(self.symbols.expression(number))

    def _size(self, expression: Any) -> int:
        if isinstance(expression, int):
            return expression
        if expression not in self._sizes:
            self._sizes[expression] = self._composed(expression)
            if expression.args and expression.xreplace(self._values) == 1:
                self._units.add(expression)
        return self._sizes[expression]

    def _composed(self, expression: Any) -> int:
        """What frit's sizes cannot express, such as `int(s * 1.5)`, gets a symbol of its own."""
        if not expression.free_symbols:
            return int(expression)
        name, parts = type(expression).__name__, expression.args
        if name in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            name, parts = "Mul", [parts[0]] * int(parts[1])
        if name in _OPERATIONS and all(part.is_integer for part in parts):
            return functools.reduce(_OPERATIONS[name], map(self._size, parts))
        name = str(expression) if expression.is_Symbol else f"size{len(self.native_symbols)}"
        low, high = internals.bounds(expression, self.symbols.ranges)
        symbol = native.size_symbol(name, int(max(low, -_LARGEST)), int(min(high, _LARGEST)))
        self.native_symbols[expression] = symbol
        return symbol


def _unless_empty(stride: Any, shape: tuple[Any, ...]) -> Any:
    """PyTorch multiplies by max(1, size). No stride of an empty tensor matters."""
    if isinstance(stride, int):
        return stride
    maxima = (part for part in sympy.preorder_traversal(stride) if type(part).__name__ == "Max")
    return stride.xreplace(
        {each: each.args[1] for each in maxima if any(each.args == (1, size) for size in shape)}
    )

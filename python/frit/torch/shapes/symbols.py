"""The symbols of a traced graph: where a call holds their values, and formulas in them.

Formulas become Python functions, so no call of a graph needs SymPy. Nothing here compares or
converts a SymInt, which would add a guard.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from frit.torch import internals

Number = bool | int | float
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Formula(str):
    """A Python expression in the symbols of a graph."""


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, *SYMBOLIC))


def _is_dense(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _places(inputs: Sequence[fx.Node], offsets: Collection[Any]) -> list[tuple[Any, str]]:
    """Each symbolic number of the inputs, with the code that reads it. The cheapest come first."""
    places: list[tuple[Any, str]] = []
    values = [node.meta.get("val") for node in inputs]
    for index, (node, value) in enumerate(zip(inputs, values, strict=True)):
        if isinstance(value, SYMBOLIC) and (
            node.users or internals.expression_of(value) not in offsets
        ):
            places.append((value, f"arguments[{index}]"))
    for method in ("size", "stride"):
        for index, value in enumerate(values):
            if _is_dense(value):
                for axis, number in enumerate(getattr(value, method)()):
                    places.append((number, f"arguments[{index}].{method}({axis})"))
    return [
        place
        for place in places
        if isinstance(place[0], SYMBOLIC) and not internals.is_ragged_size(place[0])
    ]


def _free_symbols(numbers: Iterable[Any]) -> set[Any]:
    expressions = [internals.expression_of(each) for each in numbers if isinstance(each, SYMBOLIC)]
    return {symbol for each in expressions for symbol in each.free_symbols}


def _offset_symbols(inputs: Sequence[fx.Node]) -> set[Any]:
    """Those that only say where a tensor starts. The offset of a chunk is made of sizes."""
    values: list[Any] = [node.meta.get("val") for node in inputs]
    tensors = list(filter(_is_dense, values))
    layouts = [number for x in tensors for number in (*x.shape, *x.stride())]
    numbers = [each for each in values if isinstance(each, SYMBOLIC)]
    derived = [each for each in numbers if not internals.expression_of(each).is_Symbol]
    body = (node for each in inputs[:1] for node in each.graph.nodes if node.op != "placeholder")
    computed = [node.meta.get("val") for node in body]
    offsets = _free_symbols(x.storage_offset() for x in tensors)
    return offsets - _free_symbols(layouts + derived + computed)


def _tuple_of(texts: Iterable[str]) -> str:
    return f"({''.join(f'{text}, ' for text in texts)})"


class Symbols:
    def __init__(self, inputs: Sequence[fx.Node], is_backward: bool) -> None:
        offsets = _offset_symbols(inputs)
        #: What Dynamo's guards allow each integer to be.
        self.ranges: dict[Any, tuple[float, float]] = {}
        self._renamed: dict[Any, Any] = {}
        code: dict[Any, str] = {}
        places = _places(inputs, offsets)
        places.sort(key=lambda place: not internals.expression_of(place[0]).is_Symbol)
        for number, place in places:
            symbol = expression = internals.expression_of(number)
            # What the forward graph found in its data may be new at every step.
            is_data = is_backward and free_unbacked_symbols(expression)
            if is_data or expression in self._renamed or expression.free_symbols <= code.keys():
                continue
            is_integer = isinstance(number, torch.SymInt)
            if not expression.is_Symbol:  # A backward graph may get a product, but no factor.
                symbol = sympy.Symbol(f"given{len(code)}", integer=is_integer or None)
                self._renamed[expression] = symbol
            code[symbol] = place
            if is_integer:
                self.ranges[symbol] = internals.range_of(number)
        # Only the distance between a view and its base matters.
        self._renamed |= dict.fromkeys(offsets - code.keys(), sympy.Integer(0))
        #: In the order of the values that `read` gives.
        self.all = list(code)
        self._known = frozenset(code)
        self.read: Callable[[Sequence[Any]], tuple[Number, ...]] = internals.evaluate(
            f"lambda arguments: {_tuple_of(code.values())}"
        )
        self._rename = functools.cache(lambda expression: expression.xreplace(self._renamed))
        self._print = functools.cache(internals.python_code)

    def expression(self, number: Any) -> Any:
        """A plain number stays as it is."""
        if not isinstance(number, SYMBOLIC):
            return number
        return self._rename(internals.expression_of(number))

    def determine(self, number: Any) -> bool:
        """False for what depends on the data."""
        return (
            not isinstance(number, SYMBOLIC) or self.expression(number).free_symbols <= self._known
        )

    def within(self, value: Any) -> set[Any]:
        """Those that a traced value depends on."""
        if _is_dense(value):
            value = (*value.shape, *value.stride(), value.storage_offset())
        if isinstance(value, (list, tuple)):
            return {symbol for part in value for symbol in self.within(part)}
        return (
            self._known & self.expression(value).free_symbols
            if isinstance(value, SYMBOLIC)
            else set()
        )

    def bytes_spanned(self, tensor: torch.Tensor) -> Any:
        """An expression for the distance from the first element to the end of the last."""
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        last = sum((self.expression(size) - 1) * self.expression(step) for size, step in axes)
        return (last + 1) * tensor.element_size()

    def formula(self, value: Any) -> Any:
        """For nested tuples of dtypes, traced numbers and expressions. A constant stays itself."""
        if isinstance(value, tuple):
            parts = tuple(map(self.formula, value))
            is_constant = not any(isinstance(part, Formula) for part in parts)
            return parts if is_constant else Formula(_tuple_of(map(str, parts)))
        if isinstance(value, torch.SymFloat):
            return Formula(f"float({self._print(self.expression(value))})")
        value = self.expression(value)
        return Formula(self._print(value)) if isinstance(value, sympy.Basic) else value

    def function(self, parts: Sequence[Any]) -> Callable[..., list[Any]]:
        """From the values of the symbols to `parts`, with those that are formulas evaluated."""
        if not any(isinstance(part, Formula) for part in parts):
            constants = list(parts)
            return lambda *_: constants
        texts = (
            part if part is None or isinstance(part, Formula) else f"parts[{index}]"
            for index, part in enumerate(parts)
        )
        return self._lambda(f"[{', '.join(map(str, texts))}]", parts=parts)

    def key(self, pinned: Collection[Any]) -> Callable[..., tuple[Number | None, ...]]:
        """Gives for each symbol the value that a plan must be compiled for, or else None."""

        def text(symbol: Any) -> str:
            if symbol in pinned:
                return str(symbol)
            # No guard covers the strides that a hook gives to a saved tensor.
            low, _ = self.ranges.get(symbol, (-math.inf, math.inf))
            return f"None if {symbol} >= {low} else {symbol}" if low > -math.inf else "None"

        return self._lambda(_tuple_of(map(text, self.all)))

    def _lambda(self, body: str, **names: Any) -> Callable[..., Any]:
        code = f"lambda {', '.join(map(str, self.all))}: {body}"
        function: Callable[..., Any] = internals.evaluate(code, **names)
        return function

"""The symbols of a traced graph: where a call holds their values, and formulas in them.

Formulas become Python functions, so no call of a graph needs SymPy. Nothing here compares or
converts a SymInt, which would add a guard.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from frit.torch import internals, nodes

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


def _numbers_in(value: Any, code: str) -> Iterator[tuple[Any, str]]:
    """The same for the result of a node, which `code` names."""
    if isinstance(value, SYMBOLIC):
        yield value, code
    elif isinstance(value, (list, tuple)):
        for index, part in enumerate(value):
            yield from _numbers_in(part, f"{code}[{index}]")
    elif _is_dense(value):
        yield from _numbers_in(value.shape, f"{code}.shape")
        yield from _numbers_in(value.stride(), f"{code}.stride()")
        yield from _numbers_in(value.storage_offset(), f"{code}.storage_offset()")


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
    def __init__(self, graph: fx.Graph, is_unguarded: bool) -> None:
        inputs = graph.find_nodes(op="placeholder")
        offsets = _offset_symbols(inputs)
        #: What Dynamo's guards allow each integer to be.
        self.ranges: dict[Any, tuple[float, float]] = {}
        self._renamed: dict[Any, Any] = {}
        self._known: set[Any] = set()
        #: They may be new in every call, so nothing is compiled for their values.
        self.from_data: set[Any] = set()
        code = self._bind(_places(inputs, offsets), is_unguarded)
        # Only the distance between a view and its base matters.
        self._renamed |= dict.fromkeys(offsets - code.keys(), sympy.Integer(0))
        #: In the order of the values that `read` gives.
        self.all = list(code)
        #: For each node that finds symbols in the data, the code that reads them from its `value`.
        self.found: dict[fx.Node, dict[Any, str]] = {}
        for node in graph.nodes:
            value = node.meta.get("val")
            if node.op == "call_function" and node.meta.get("unbacked_bindings"):
                self.found[node] = self._bind(_numbers_in(value, "value"), True)
            elif self.found and node.target is torch.ops.aten.sym_size.int:
                self._identify(value, nodes.first_operand(node).meta["val"].shape[node.args[1]])
        self.read: Callable[[Sequence[Any]], tuple[Number, ...]] = internals.evaluate(
            f"lambda arguments: {_tuple_of(code.values())}"
        )
        self._rename = functools.cache(lambda expression: expression.xreplace(self._renamed))
        self._print = functools.cache(internals.python_code)

    def _bind(self, places: Iterable[tuple[Any, str]], may_be_data: bool) -> dict[Any, str]:
        """The code that reads each symbol that is new."""
        code = {}
        for number, place in sorted(
            places, key=lambda place: not internals.expression_of(place[0]).is_Symbol
        ):
            symbol = expression = internals.expression_of(number)
            if expression in self._renamed or expression.free_symbols <= self._known:
                continue
            is_integer = isinstance(number, torch.SymInt)
            if not expression.is_Symbol:  # A backward graph may get a product, but no factor.
                symbol = sympy.Symbol(f"given{len(self._known)}", integer=is_integer or None)
                self._renamed[expression] = symbol
            code[symbol] = place
            self._known.add(symbol)
            if is_integer:
                self.ranges[symbol] = internals.range_of(number)
            if may_be_data and free_unbacked_symbols(expression):
                self.from_data.add(symbol)
                if is_integer:  # What one branch or one round of a loop has checked shows here too.
                    self.ranges[symbol] = (
                        0 if self.ranges[symbol][0] >= 0 else -math.inf,
                        math.inf,
                    )
        return code

    def _identify(self, number: Any, size: Any) -> None:
        """The partitioner merges equal nodes, and one of their symbols is then left unbound."""
        if isinstance(number, SYMBOLIC) and isinstance(size, SYMBOLIC):
            symbol = internals.expression_of(number)
            if symbol.is_Symbol and symbol not in self._known:
                self._renamed[symbol] = internals.expression_of(size).xreplace(self._renamed)

    def expression(self, number: Any) -> Any:
        """A plain number stays as it is."""
        if not isinstance(number, SYMBOLIC):
            return number
        return self._rename(internals.expression_of(number))

    def determine(self, number: Any) -> bool:
        """False for a number that neither an input nor a result gives away."""
        return (
            not isinstance(number, SYMBOLIC) or self.expression(number).free_symbols <= self._known
        )

    def within(self, value: Any) -> set[Any]:
        """Those that a traced value depends on."""
        if _is_dense(value):
            value = (*value.shape, *value.stride(), value.storage_offset())
        if isinstance(value, (list, tuple)):
            return {symbol for part in value for symbol in self.within(part)}
        value = self.expression(value)
        return self._known & value.free_symbols if isinstance(value, sympy.Basic) else set()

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
        return self.function_of(self.all, f"[{', '.join(map(str, texts))}]", parts=parts)

    def function_of(self, symbols: Iterable[Any], body: str, **names: Any) -> Callable[..., Any]:
        code = f"lambda {', '.join(map(str, symbols))}: {body}"
        function: Callable[..., Any] = internals.evaluate(code, **names)
        return function

    def key(self, pinned: Set[Any]) -> Callable[..., tuple[Number | None, ...]]:
        """Gives for each symbol the value that a plan must be compiled for, or else None."""

        def text(symbol: Any) -> str:
            if symbol in pinned - self.from_data:
                return str(symbol)
            # No guard covers the strides that a hook gives to a saved tensor.
            low, _ = self.ranges.get(symbol, (-math.inf, math.inf))
            return f"None if {symbol} >= {low} else {symbol}" if low > -math.inf else "None"

        return self.function_of(self.all, _tuple_of(map(text, self.all)))

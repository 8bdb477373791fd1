"""Restates a graph with complex tensors as one on their real memory, which kernels can use.

    z: complex64[8, 3]                  z: float32[8, 3, 2]
    w = z.t().conj()            ->      w = z.transpose(0, 1)
    return w * w                        return on_pairs(mul, w as conjugated, w as conjugated)

A view stays a view, so results share storage as they did. A lazy conjugation or negation changes no
memory: it is carried out by each op that reads the tensor.
"""

import contextlib
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from torch import fx

from frit.torch import internals, nodes
from frit.torch.pairs import PLAIN, Held, encoding_of, memories_of, on_pairs
from frit.torch.registry import aten
from frit.torch.runtime.plan import Plan, Values
from frit.torch.shapes.symbols import Number, Symbols


def _packets(names: str) -> frozenset[Any]:
    return frozenset(getattr(aten, name) for name in names.split())


_SAME_MEMORY = _packets("_conj _neg_view view_as_complex view_as_real")
#: They put a new axis last.
_APPENDING = _packets("diagonal unfold")
_VIEWS = _SAME_MEMORY.union(
    _APPENDING,
    _packets("""
        _unsafe_view alias detach expand lift_fresh permute select slice split split_with_sizes
        squeeze t transpose unbind unsafe_split unsafe_split_with_sizes unsqueeze view
    """),
)
_AXES = ("dim", "dim0", "dim1", "dim2", "dimension")


def _encodings(node: object) -> Any:
    value = node.meta.get("val") if isinstance(node, fx.Node) else None
    return [*map(encoding_of, value)] if isinstance(value, (list, tuple)) else encoding_of(value)


def _is_encoded(node: fx.Node) -> bool:
    found = _encodings(node)
    return any(each != PLAIN for each in (found if isinstance(found, list) else [found]))


def _is_involved(node: fx.Node) -> bool:
    return node.op == "call_function" and any(map(_is_encoded, (node, *node.all_input_nodes)))


def _can_restate(node: fx.Node) -> bool:
    if nodes.is_getitem(node) or nodes.is_store(node):
        return True
    if not isinstance(node.target, internals.OpOverload):
        return isinstance(node.target, internals.HigherOrderOperator)
    if not nodes.is_view(node):
        return not nodes.is_mutation(node)
    if node.target.overloadpacket in _APPENDING and not nodes.first_operand(node).meta["val"].ndim:
        return False
    return node.target.overloadpacket in _VIEWS and node.target is not aten.view.dtype


class Paired:
    """A graph in `module`, and the conversions at its ends."""

    def __init__(self, original: fx.GraphModule) -> None:
        self._graph = fx.Graph()
        self._memories: dict[fx.Node, fx.Node] = {}
        attributes = {}
        for node in original.graph.nodes:
            self._memories[node] = self._restated(node)
            if node.op == "get_attr":
                constant = attrgetter(node.target)(original)
                attributes[node.target] = memories_of(constant, _encodings(node))
        self.module = fx.GraphModule(attributes, self._graph)
        inputs = original.graph.find_nodes(op="placeholder")
        results: Any = original.graph.output_node().args[0]
        results = results if isinstance(results, (list, tuple)) else [results]
        self.inputs, self.results = (
            [(at, found) for at, found in enumerate(map(_encodings, ends)) if found != PLAIN]
            for ends in (inputs, results)
        )

    def convert(self, arguments: Values) -> Values:
        for at, encoding in self.inputs:
            arguments[at] = encoding.memory_of(arguments[at])
        return arguments

    def reader(self, symbols: Symbols) -> Callable[[Values], tuple[Number, ...]]:
        """Gives the values of the symbols of `module`, from the arguments of the original."""
        if not symbols.all:
            return symbols.read
        return lambda arguments: symbols.read(self.convert(list(arguments)))

    def _restated(self, node: fx.Node) -> fx.Node:
        value = memories_of(node.meta.get("val"), _encodings(node))
        if not _is_involved(node) or nodes.is_getitem(node):
            copy = self._graph.node_copy(node, self._memories.__getitem__)
            copy.meta |= {} if value is None else {"val": value}
            return copy
        if nodes.is_store(node):
            return self._store(node, value)
        if nodes.is_view(node) or node.target is aten.sym_size.int:
            return self._view(node, value)
        return self._on_pairs(node, value, node.target, node.args, node.kwargs)

    def _call(self, like: fx.Node, value: Any, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta = like.meta | {"val": value}
        return node

    def _on_pairs(self, like: fx.Node, value: Any, function: Any, *arguments: Any) -> fx.Node:
        def held(operand: fx.Node) -> Any:
            memory = self._memories[operand]
            return Held(memory, _encodings(operand)) if _is_encoded(operand) else memory

        op = nodes.op_of(like) if function is like.target else function
        operands: Any = fx.map_arg(arguments, held)
        return self._call(like, value, on_pairs, op, function, _encodings(like), *operands)

    def _store(self, store: fx.Node, value: Any) -> fx.Node:
        """The source need not be encoded as the input is."""
        source = self._on_pairs(store, value, aten.copy.default, store.args, store.kwargs)
        memory = self._memories[nodes.first_operand(store)]
        return self._call(store, value, store.target, memory, source)

    def _view(self, view: fx.Node, value: Any) -> fx.Node:
        op: Any = view.target
        base = nodes.first_operand(view)
        memory, rank = self._memories[base], base.meta["val"].ndim
        if op.overloadpacket in _SAME_MEMORY:
            return self._call(view, value, aten.alias.default, memory)
        args, kwargs = nodes.map_arguments(view, self._memories.__getitem__)
        if not _encodings(base).is_complex:
            return self._call(view, value, op, *args, **kwargs)
        if op is aten.t.default:
            return self._call(view, value, aten.transpose.int, memory, 0, max(rank - 1, 0))
        names = [each.name for each in internals.schema_of(op).arguments]
        rank += op is aten.unsqueeze.default
        args = [_for_pairs(name, each, rank) for name, each in zip(names, args, strict=False)]
        kwargs = {name: _for_pairs(name, each, rank) for name, each in kwargs.items()}
        if op.overloadpacket not in _APPENDING:
            return self._call(view, value, op, *args, **kwargs)
        appended = self._call(view, value.transpose(-1, -2), op, *args, **kwargs)
        return self._call(view, value, aten.transpose.int, appended, -1, -2)


def _for_pairs(name: str, argument: Any, rank: int) -> Any:
    """The argument of a view that leaves one more axis, the last, as it is."""
    if name in _AXES and isinstance(argument, int):
        return argument % max(rank, 1)
    if name == "dims":
        return [*(axis % max(rank, 1) for axis in argument), rank]
    if name == "dim":
        return [axis % max(rank, 1) for axis in argument]
    return [*argument, 2] if name == "size" and isinstance(argument, Sequence) else argument


def paired(module: fx.GraphModule) -> Paired | None:
    """None if it has no complex tensor, or if PyTorch must keep them all."""
    graph = module.graph
    involved = list(filter(_is_involved, graph.nodes))
    if not involved or any(map(nodes.is_opaque, graph.nodes)):
        return None
    with internals.outside_modes():  # Under a fake mode, a view of a constant would be fake.
        return Paired(module) if all(map(_can_restate, involved)) else None


def conjugating_lazily(module: fx.GraphModule) -> Any:
    """AOTAutograd watches a first call with a mode, under which `pinv` loses a conjugation."""
    is_complex = any(map(_is_encoded, module.graph.nodes))
    return internals.outside_modes() if is_complex else contextlib.nullcontext()


class PairedPlan:
    """Runs the plan of a restated graph on the arguments of the original."""

    def __init__(self, plan: Plan, graph: Paired) -> None:
        self._plan = plan
        self._graph = graph

    def run(self, arguments: Values, sizes: Sequence[object]) -> Sequence[Any]:
        results = list(self._plan.run(self._graph.convert(arguments), sizes))
        for at, encoding in self._graph.results:
            results[at] = encoding.tensor_on(results[at])
        return results

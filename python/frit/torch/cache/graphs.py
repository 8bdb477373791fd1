"""Turns an ATen graph into bytes and back, with what lowering reads of each node's `meta`.

Values of equal layout come back as one fake tensor, since a symbolic one takes longer to make than
a node takes to lower. So a traced value does not tell which others share its storage.
"""

import gc
import io
import operator
import pickle
from typing import Any

import torch
from torch import fx

from frit.torch import internals
from frit.torch.cache import private
from frit.torch.shapes.symbols import SYMBOLIC

#: Besides "val", and frit's own, whose names start with "frit_".
_KEPT = ("stack_trace", "unbacked_bindings", "custom")


class UnsavableError(Exception):
    """The message gives the reason."""


def dumps(module: fx.GraphModule) -> bytes:
    file = io.BytesIO()
    try:
        with private.untraced():
            _Writer(file).dump(module)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise UnsavableError(f"its graph cannot be pickled: {error}") from error
    return file.getvalue()


def loads(data: bytes) -> fx.GraphModule:
    # All that it makes stays alive, and would set off passes over the whole heap.
    collects = gc.isenabled()
    gc.disable()
    try:
        with private.untraced():
            module: fx.GraphModule = pickle.loads(data)
    finally:
        if collects:
            gc.enable()
    return module


def _module(graph: fx.Graph, _: list[fx.Node], held: dict[str, Any]) -> fx.GraphModule:
    return private.lazy_module(held, graph)


def _node(graph: fx.Graph, meta: dict[str, Any], *fields: Any) -> fx.Node:
    node = graph.create_node(*fields)
    node.meta = meta
    return node


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._first: dict[Any, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, fx.Node):
            if "_op_schema" in value.kwargs:  # Pickle would lose a part of that.
                raise UnsavableError("an inner graph writes to its operands")
            fields = value.op, value.target, value.args, value.kwargs, value.name
            return _node, (value.graph, self._meta(value), *fields)
        if isinstance(value, fx.Graph):
            return fx.Graph, ()
        if isinstance(value, fx.GraphModule):
            # In the graph's order, so that the operands of each node have been made before it.
            return _module, (value.graph, list(value.graph.nodes), _held_by(value))
        if isinstance(value, torch.Tensor) and (value.layout != torch.strided or value.is_nested):
            raise UnsavableError("it has a sparse or a nested tensor")
        if isinstance(value, (torch.Generator, torch.ScriptObject, torch.nn.Module)):
            raise UnsavableError(f"it holds a {type(value).__name__}")
        return private.reduce_traced(value)

    def _meta(self, node: fx.Node) -> dict[str, Any]:
        meta = {
            name: self._shared(value)
            for name, value in node.meta.items()
            if name == "val" or name in _KEPT or name.startswith("frit_")
        }
        if modules := list(node.meta.get("nn_module_stack", {}).values()):
            meta["nn_module_stack"] = {"": (self._shared(modules[-1][0]),)}
        return meta

    def _shared(self, value: Any) -> Any:
        """The first equal value that was met, which pickle then writes once."""
        if isinstance(value, (list, tuple)):
            parts = map(self._shared, value)
            return list(parts) if isinstance(value, list) else tuple(parts)
        if isinstance(value, str):
            return self._first.setdefault(value, value)
        if isinstance(value, SYMBOLIC):
            return self._first.setdefault((type(value), internals.expression_of(value)), value)
        if private.is_fake(value) and value.layout == torch.strided and not value.is_nested:
            return self._first.setdefault(private.describe(value), value)
        return value


def _held_by(module: fx.GraphModule) -> dict[str, Any]:
    names = [str(node.target) for node in module.graph.nodes if node.op == "get_attr"]
    return {name: operator.attrgetter(name)(module) for name in names}

"""Computes once what depends only on parameters that the user has promised not to change.

    f(x, mean, var):                          fold(var):  return rsqrt(var + eps)
      return (x - mean) * rsqrt(var + eps)    f(x, mean, var, scale):  return (x - mean) * scale

The rest of the graph takes those results and the parameters as constants, so its programs also pack
weights once. Dynamo reuses a graph for every instance of a model, so all this is kept for each set
of parameters, for as long as those live.
"""

import functools
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import fx

from frit import nodes
from frit.call import CompiledGraph
from frit.internals import mark_boxed
from frit.plan import reader
from frit.registry import has_lowering


def freeze(
    module: fx.GraphModule,
    frozen_inputs: Collection[int],
    compile_rest: Callable[[fx.GraphModule], CompiledGraph],
) -> Callable[[list[Any]], Sequence[Any]]:
    """Rewrites `module` to take the folded values as further inputs."""
    inputs = module.graph.find_nodes(op="placeholder")
    positions = [index for index in sorted(frozen_inputs) if _has_fixed_shape(inputs[index])]
    if not positions:
        return compile_rest(module)
    parameters = [inputs[index] for index in positions]
    fixed = _fixed_nodes(module.graph, parameters)
    folded = _worth_folding(fixed)
    fold = CompiledGraph(_extract(module, parameters, folded))
    for node in (*parameters, *_replace_with_inputs(module, fixed, folded)):
        nodes.mark_frozen(node)
    return _FrozenGraph(fold, positions, functools.partial(compile_rest, module))


def _fixed_nodes(graph: fx.Graph, parameters: Collection[fx.Node]) -> dict[fx.Node, bool]:
    """The nodes that are the same in each call, and whether they depend on a parameter."""
    # The caller owns the results and may write to them, so each call needs its own.
    returned = {nodes.root_of(node) for node in graph.output_node().all_input_nodes}
    fixed = dict.fromkeys(parameters, True)
    for node in graph.nodes:
        is_pure = nodes.is_getitem(node) or (
            has_lowering(node.target) and not nodes.is_random(node)
        )
        if node.op != "get_attr" and not (is_pure and not nodes.is_mutation(node)):
            continue
        results = [node, *filter(nodes.is_getitem, node.users)]
        if returned.isdisjoint(results) and all(each in fixed for each in node.all_input_nodes):
            fixed[node] = any(fixed[each] for each in node.all_input_nodes)
    return fixed


def _has_fixed_shape(node: fx.Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and all(isinstance(size, int) for size in value.shape)


def _worth_folding(fixed: dict[fx.Node, bool]) -> list[fx.Node]:
    """What the rest of the graph reads. Views cost nothing, and nor do masks and ranges."""
    read = [node for node in fixed if any(user not in fixed for user in node.users)]
    roots = dict.fromkeys(nodes.root_of(node) for node in read)
    return [root for root in roots if root.op != "placeholder" and fixed[root]]


def _extract(
    module: fx.GraphModule, parameters: Sequence[fx.Node], results: Sequence[fx.Node]
) -> fx.GraphModule:
    """The graph that computes `results` from `parameters`."""
    needed = {*parameters, *results}
    for node in reversed(module.graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in filter(needed.__contains__, module.graph.nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in results))
    return fx.GraphModule(module, graph)


def _replace_with_inputs(
    module: fx.GraphModule, fixed: Collection[fx.Node], folded: Sequence[fx.Node]
) -> list[fx.Node]:
    graph = module.graph
    replacements = []
    for node in folded:
        with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
            replacement = graph.placeholder(f"folded_{node.name}")
        replacement.meta["val"] = node.meta["val"]
        node.replace_all_uses_with(replacement)
        replacements.append(replacement)
    for node in reversed(graph.nodes):
        if node in fixed and node.op != "placeholder" and not node.users:
            graph.erase_node(node)
    return replacements


class _FrozenGraph:
    def __init__(
        self,
        fold: CompiledGraph,
        positions: Sequence[int],
        compile_rest: Callable[[], CompiledGraph],
    ) -> None:
        self._fold = fold
        self._read_parameters = reader(positions)
        self._compile_rest = compile_rest
        self._known: dict[tuple[int, ...], tuple[Sequence[Any], CompiledGraph, list[Any]]] = {}
        mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        parameters = self._read_parameters(arguments)
        key = tuple(map(id, parameters))
        if key not in self._known:
            # An id may be reused as soon as its object dies.
            watchers = [
                weakref.ref(each, lambda _: self._known.pop(key, None)) for each in parameters
            ]
            self._known[key] = (self._fold(list(parameters)), self._compile_rest(), watchers)
        folded, rest, _ = self._known[key]
        arguments.extend(folded)
        return rest(arguments)

"""Computes once what depends only on parameters, and again when one of them has changed.

    f(x, mean, var):                          fold(var):  return rsqrt(var + eps)
      return (x - mean) * rsqrt(var + eps)    f(x, mean, var, scale):  return (x - mean) * scale

The rest of the graph takes those results and the parameters as constants, so its programs also pack
weights once. Dynamo reuses a graph for every instance of a model, so all this is kept for each set
of parameters, for as long as those live. One that keeps changing becomes an ordinary input.
"""

import collections
import copy
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from frit.torch import internals, nodes
from frit.torch.frontend.overlap import has_address
from frit.torch.registry import has_lowering
from frit.torch.runtime.call import CompiledGraph
from frit.torch.runtime.plan import reader
from frit.torch.runtime.snapshot import Snapshot, addresses_of

CompileRest = Callable[[fx.GraphModule], CompiledGraph]

#: Folding compiles the graph again, which about this many calls repay.
_CALLS_TO_REPAY = 200
#: A parameter thaws once it has changed this often before that.
_MOST_WASTED_FOLDS = 3
#: Instances that share a graph, such as the blocks of a deep model that are compiled one by one.
_MOST_INSTANCES = 256


class FrozenGraph:
    def __init__(
        self, module: fx.GraphModule, candidates: Collection[int], compile_rest: CompileRest
    ) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        positions = [index for index in sorted(candidates) if _can_freeze(inputs[index])]
        self._split_at = functools.partial(_Split, module, compile_rest)
        self._split = self._split_at(positions)
        self._wasted_folds: collections.Counter[int] = collections.Counter()
        internals.mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        split = self._split
        parameters = split.read_parameters(arguments)
        known = split.instances.get(addresses_of(parameters))
        if known is None or not known.snapshot.matches(parameters):
            stale = known.snapshot if known else split.replaced()
            if thawed := self._thawed(split, parameters, stale):
                split.instances.clear()
                self._split = self._split_at([at for at in split.positions if at not in thawed])
                return self(arguments)
            known = split.fold(parameters)
        arguments.extend(known.folded)
        return known.rest(arguments)

    def _thawed(
        self, split: "_Split", parameters: Sequence[torch.Tensor], stale: Snapshot | None
    ) -> set[int]:
        """Those that change too often, and those made in inference mode, which have no version."""
        if stale is not None and stale.times_matched < _CALLS_TO_REPAY:
            self._wasted_folds.update(split.positions[each] for each in stale.changes(parameters))
        return {
            position
            for position, parameter in zip(split.positions, parameters, strict=True)
            if self._wasted_folds[position] >= _MOST_WASTED_FOLDS or parameter.is_inference()
        }


class _Instance(NamedTuple):
    """What is kept for one set of parameters."""

    snapshot: Snapshot
    folded: Sequence[Any]
    rest: CompiledGraph


class _Split:
    """A graph in two parts: what depends only on the inputs at `positions`, and the rest."""

    def __init__(
        self, module: fx.GraphModule, compile_rest: CompileRest, positions: Sequence[int]
    ) -> None:
        module = fx.GraphModule(module, copy.deepcopy(module.graph))
        parameters = reader(positions)(module.graph.find_nodes(op="placeholder"))
        fixed = _fixed_nodes(module.graph, parameters)
        _keep_weights_narrow(fixed)
        folded = _worth_folding(fixed)
        self._fold = CompiledGraph(_extract(module, parameters, folded))
        for node in (*parameters, *_replace_with_inputs(module, fixed, folded)):
            nodes.mark_frozen(node)
        self._compile_rest = functools.partial(compile_rest, module)
        self._newest: Snapshot | None = None
        self.positions = positions
        self.read_parameters = reader(positions)
        self.instances: dict[tuple[int, ...], _Instance] = {}

    def fold(self, parameters: Sequence[torch.Tensor]) -> _Instance:
        """The rest is compiled anew, since its programs keep what they have packed."""
        key = addresses_of(parameters)
        forget = functools.partial(self.instances.pop, key, None)
        forget()
        self._newest = snapshot = Snapshot(parameters, on_free=forget)
        instance = _Instance(snapshot, self._fold(list(parameters)), self._compile_rest())
        self.instances[key] = instance
        return instance

    def replaced(self) -> Snapshot | None:
        """The parameters whose place unknown ones take. None if those are another instance's."""
        is_full = len(self.instances) >= _MOST_INSTANCES
        return self._newest if self._newest and (is_full or self._newest.is_freed) else None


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


def _keep_weights_narrow(fixed: dict[fx.Node, bool]) -> None:
    """Leaves the decoding of integer weights to the rest of the graph, which so reads fewer bytes.

    What is smaller than the weights, such as the sums of their rows, is still folded.
    """
    #: How many integers each node is, or is decoded from.
    counts: dict[fx.Node, int] = {}
    decoded = []
    for node in filter(_can_freeze, fixed):
        value = node.meta["val"]
        source = max((counts.get(each, 0) for each in node.all_input_nodes), default=0)
        if 0 < source <= 2 * value.numel():
            counts[node] = source
            decoded.append(node)
        elif value.dtype in (torch.int8, torch.uint8, torch.int32):
            counts[node] = value.numel()
    for node in reversed(decoded):
        if any(user not in fixed for user in node.users):
            del fixed[node]


def _can_freeze(node: fx.Node) -> bool:
    value: Any = node.meta.get("val")
    return has_address(value) and all(isinstance(size, int) for size in value.shape)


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

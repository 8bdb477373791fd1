"""Splits a joint graph into its forward and backward graphs."""

from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from frit.torch import internals, nodes
from frit.torch.frontend.recompute import recompute_huge_scores
from frit.torch.registry import has_lowering
from frit.torch.runtime import devices
from frit.torch.shapes.symbols import is_number

Graphs = tuple[fx.GraphModule, fx.GraphModule]

_RECOMPUTE = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)
#: A seed and an offset.
_CUDA_STATE_BYTES = 16


def partition(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Graphs:
    protected = _saved_by_eager(joint.graph, kwargs["num_fwd_outputs"])
    inputs = joint.graph.find_nodes(op="placeholder")
    # Any other parameter would have to be copied, so it is not free to save.
    free = kwargs.get("static_lifetime_input_indices") or []
    kwargs["static_lifetime_input_indices"] = [at for at in free if inputs[at].name in protected]
    recompute_huge_scores(joint.graph)
    # Two collectives may be equal on only one rank, which would then send fewer than the others.
    communicates = any(map(nodes.is_collective, joint.graph.nodes))
    with internals.partitioning_for_frit(may_merge_nodes=not communicates):
        graphs = _split(joint, *args, **kwargs)
    for module in graphs:
        _describe_replayed_draws(module.graph)
    _save_old_values(graphs[0], kwargs["num_fwd_outputs"], protected)
    return graphs


def _split(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Graphs:
    """To meet a memory budget, the partitioner may draw again in the backward graph.

    It replays the same numbers only for an op that is marked as a checkpoint's ops are. It
    cannot do so for an inner graph, and then the budget gives way.
    """
    replayed = {node.name for node in joint.graph.nodes if node.meta.get("recompute") in _RECOMPUTE}
    while True:
        graphs = internals.min_cut_rematerialization_partition(joint, *args, **kwargs)
        forward, backward = ({node.name for node in each.graph.nodes} for each in graphs)
        names = (forward & backward) - replayed
        repeated = [node for node in joint.graph.nodes if node.name in names and _draws(node)]
        if not repeated:
            return graphs
        if not all(isinstance(node.target, internals.OpOverload) for node in repeated):
            return internals.default_partition(joint, *args, **kwargs)
        for node in repeated:
            node.meta["recompute"] = CheckpointPolicy.PREFER_RECOMPUTE
            replayed.add(node.name)


def _draws(node: fx.Node) -> bool:
    """Whether it or a graph that it calls takes numbers from a generator."""
    owner = node.graph.owning_module
    held = [getattr(owner, str(n.target), None) for n in node.all_input_nodes if n.op == "get_attr"]
    inner = [n for each in held if isinstance(each, fx.GraphModule) for n in each.graph.nodes]
    return nodes.is_random(node) or any(map(_draws, inner))


def _saved_by_eager(joint: fx.Graph, result_count: int) -> set[str]:
    """The names of the values whose storage a gradient's formula or a checkpoint reads."""
    read = [
        operand
        for node in joint.nodes
        if node.meta.get("partitioner_tag") == "is_backward" or "recompute" in node.meta
        if not is_number(node.meta.get("val"))
        for operand in node.all_input_nodes
    ]
    # A jagged gradient must hold the very offsets that its input does.
    outputs: Any = joint.output_node().args[0]
    return {nodes.root_of(node).name for node in (*read, *outputs[result_count:]) if node}


def _save_old_values(
    forward: fx.GraphModule, result_count: int, saved_by_eager: Collection[str]
) -> None:
    """Saves copies of what may be written before the backward pass.

    That is an input or a result that eager would not save, and what autograd would not notice a
    write to: an input that the forward graph writes, and a temporary of which it returns a view.
    AOTAutograd gives such a result a version counter of its own.
    """
    graph = forward.graph
    output = graph.output_node()
    values: Any = output.args[0]
    values = list(values)
    results = [each for each in values[:result_count] if isinstance(each, fx.Node)]
    exposed = [*graph.find_nodes(op="placeholder"), *map(nodes.root_of, results)]
    written = {node for node in exposed if node.name not in saved_by_eager}
    written |= {nodes.first_operand(node) for node in graph.nodes if nodes.is_store(node)}
    written |= {nodes.root_of(each) for each in results if _views_a_temporary(each)}
    # Inputs are written last, wherever the graph has its stores.
    for index, node in enumerate(values[result_count:], result_count):
        if nodes.root_of(node) in written and isinstance(node.meta.get("val"), torch.Tensor):
            with graph.inserting_before(output):
                values[index] = graph.call_function(torch.ops.aten.clone.default, (node,))
            values[index].meta = node.meta | {"val": node.meta["val"].clone()}
    output.args = (tuple(values),)
    forward.recompile()


def _views_a_temporary(result: fx.Node) -> bool:
    return (
        nodes.is_view(result)
        and result.target not in nodes.UNDECLARED_VIEWS
        and nodes.root_of(result).op != "placeholder"
    )


def _describe_replayed_draws(graph: fx.Graph) -> None:
    """The ops that the partitioner adds to replay a draw come with no traced value.

    The generator's state may also have been given a symbolic size that no input determines.
    """
    for node in graph.nodes:
        if node.target is internals.run_and_save_rng_state:
            parts = {user.args[1]: user for user in node.users}
            state, result = parts[0], parts[1]
            _fix_state(state, node.args[0], result)
            node.meta = result.meta | {"val": (state.meta["val"], result.meta["val"])}
        elif node.target is internals.run_with_rng_state:
            state = nodes.first_operand(node)
            (_, op, *args), kwargs = nodes.map_arguments(node, lambda each: each.meta["val"])
            with state.meta["val"].fake_mode:
                node.meta["val"] = op(*args, **kwargs)
            _fix_state(state, op, node)


def _fix_state(state: fx.Node, op: object, draw: fx.Node) -> None:
    """frit's kernels keep it where they run. PyTorch keeps even a GPU's on the CPU."""
    device, shape = devices.of(draw), torch.get_rng_state().shape
    if device.type == "cuda" and not has_lowering(op):
        device, shape = devices.CPU, torch.Size([_CUDA_STATE_BYTES])
    state.meta["val"] = state.meta["val"].new_empty(shape, device=device)

"""Splits a joint graph into its forward and backward graphs."""

from typing import Any

import torch
from torch import fx

from frit import devices, internals, nodes
from frit.recompute import recompute_huge_scores


def partition(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> tuple[fx.GraphModule, ...]:
    recompute_huge_scores(joint.graph)
    with internals.partitioning_for_frit():
        graphs = internals.min_cut_rematerialization_partition(joint, *args, **kwargs)
    for module in graphs:
        _describe_replayed_draws(module.graph)
    _save_old_values(graphs[0], kwargs["num_fwd_outputs"])
    return graphs


def _save_old_values(forward: fx.GraphModule, result_count: int) -> None:
    """Saves copies of what may be written before the backward pass without autograd noticing.

    That is an input that the forward graph writes, and a temporary of which it returns a view:
    AOTAutograd gives such a result a version counter of its own.
    """
    graph = forward.graph
    written = {nodes.first_operand(node) for node in graph.nodes if nodes.is_store(node)}
    output = graph.output_node()
    values: Any = output.args[0]
    values = list(values)
    written |= {nodes.root_of(each) for each in values[:result_count] if _views_a_temporary(each)}
    # Inputs are written last, wherever the graph has its stores.
    for index, node in enumerate(values[result_count:], result_count):
        if nodes.root_of(node) in written:
            with graph.inserting_before(output):
                values[index] = graph.call_function(torch.ops.aten.clone.default, (node,))
            values[index].meta = node.meta | {"val": node.meta["val"].clone()}
    output.args = (tuple(values),)
    forward.recompile()


def _views_a_temporary(result: object) -> bool:
    return (
        isinstance(result, fx.Node)
        and nodes.is_view(result)
        and result.target not in nodes.UNDECLARED_VIEWS
        and nodes.root_of(result).op != "placeholder"
    )


def _describe_replayed_draws(graph: fx.Graph) -> None:
    """The ops that the partitioner adds for activation checkpointing come with no traced value.

    The generator's state may also have been given a symbolic size that no input determines.
    """
    for node in graph.nodes:
        if node.target is internals.run_and_save_rng_state:
            parts = {user.args[1]: user for user in node.users}
            state, result = parts[0], parts[1]
            node.meta = result.meta | {"val": (_fix_state(state, result), result.meta["val"])}
        elif node.target is internals.run_with_rng_state:
            state = nodes.first_operand(node)
            (_, op, *args), kwargs = nodes.map_arguments(node, lambda each: each.meta["val"])
            with state.meta["val"].fake_mode:
                node.meta["val"] = op(*args, **kwargs)
            _fix_state(state, node)


def _fix_state(state: fx.Node, draw: fx.Node) -> Any:
    """frit's kernels write and read it, so it lies where they run."""
    shape = torch.get_rng_state().shape
    state.meta["val"] = state.meta["val"].new_empty(shape, device=devices.of(draw))
    return state.meta["val"]

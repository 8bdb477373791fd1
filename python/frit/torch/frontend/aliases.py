"""Takes a returned view of a written input from that input, and not from its new value.

    new = x + 1                    new = x + 1
    x.copy_(new)           ->      x.copy_(new)
    return new[1:]                 return x[1:]

AOTAutograd may put such a result's strides and offset on the input's storage, so they must be those
of a view of the input. The new value then needs no memory of its own, either.
"""

from typing import Any

from torch import Tensor, fx

from frit.torch import internals, nodes
from frit.torch.frontend.writes import UntraceableError


def return_views_of_inputs(module: fx.GraphModule) -> None:
    """For a forward graph, while AOTAutograd compiles it."""
    if internals.returns_custom_view_of_written():
        raise UntraceableError("an `autograd.Function` returns an input that is written")
    graph = module.graph
    output = graph.output_node()
    values: Any = output.args[0]
    inputs = dict(enumerate(graph.find_nodes(op="placeholder")))
    new_values = {inputs[at]: values[result] for at, result in internals.stored_results().items()}
    new_values |= {nodes.first_operand(n): n.args[1] for n in graph.nodes if nodes.is_store(n)}

    def on_input(node: fx.Node, x: fx.Node) -> fx.Node:
        if node is new_values.get(x):
            return x
        if not nodes.is_view(node):
            return node
        base = on_input(nodes.first_operand(node), x)
        return node if base is nodes.first_operand(node) else _view_of(base, like=node)

    results = list(values)
    with graph.inserting_before(output):
        for view in internals.returned_views():
            if view.input in inputs:
                _check(view, values[view.result].meta["val"], inputs[view.input].meta["val"])
                results[view.result] = on_input(values[view.result], inputs[view.input])
    if results != list(values):
        output.args = (tuple(results),)
        module.recompile()


def _check(view: internals.ReturnedView, result: Tensor, x: Tensor) -> None:
    """AOTAutograd makes the view again, and must get all that it needs from the input."""
    if view.requires_grad and "detach" in view.steps:
        raise UntraceableError("it returns a detached input with a history of its own")
    if not view.is_replayed and _encoding(result) != _encoding(x):
        raise UntraceableError("it returns a view that reads an input's bytes in another way")


def _encoding(x: Tensor) -> tuple[object, ...]:
    return x.dtype, x.is_conj(), x.is_neg()


def _view_of(base: fx.Node, like: fx.Node) -> fx.Node:
    old = nodes.first_operand(like)
    view = like.graph.node_copy(like, lambda each: base if each is old else each)
    args, kwargs = nodes.map_arguments(view, lambda each: each.meta["val"])
    assert callable(view.target)
    with nodes.root_of(base).meta["val"].fake_mode:
        view.meta["val"] = view.target(*args, **kwargs)
    return view

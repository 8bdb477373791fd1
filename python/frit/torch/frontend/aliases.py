"""Takes a returned view of a written input from that input, and not from its new value.

    new = x + 1                    new = x + 1
    x.copy_(new)           ->      x.copy_(new)
    return new[1:]                 return x[1:]

AOTAutograd may put such a result's strides and offset on the input's storage, so they must be those
of a view of the input. The new value then needs no memory of its own, either.
"""

from typing import Any

from torch import fx

from frit.torch import internals, nodes


def return_views_of_inputs(module: fx.GraphModule) -> None:
    """For a forward graph, while AOTAutograd compiles it."""
    graph = module.graph
    output = graph.output_node()
    values: Any = output.args[0]
    inputs = graph.find_nodes(op="placeholder")
    stored_later, aliases = internals.results_tied_to_inputs(module)
    new_values = {inputs[at]: values[result] for at, result in stored_later.items()}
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
        for result, at in aliases.items():
            results[result] = on_input(values[result], inputs[at])
    if results != list(values):
        output.args = (tuple(results),)
        module.recompile()


def _view_of(base: fx.Node, like: fx.Node) -> fx.Node:
    old = nodes.first_operand(like)
    view = like.graph.node_copy(like, lambda each: base if each is old else each)
    args, kwargs = nodes.map_arguments(view, lambda each: each.meta["val"])
    assert callable(view.target)
    with nodes.root_of(base).meta["val"].fake_mode:
        view.meta["val"] = view.target(*args, **kwargs)
    return view

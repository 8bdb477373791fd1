"""The ops that call inner graphs. Python takes the branches, and the graphs are compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from frit.torch import internals, nodes

Values = Sequence[Any]


class Body:
    """An inner graph. It is compiled once, however many nodes call it."""

    def __init__(self, module: fx.GraphModule) -> None:
        from frit.torch.runtime.call import CompiledGraph  # noqa: PLC0415

        self._graph = CompiledGraph(module, is_unguarded=True)
        self._traced = module.graph.output_node().args[0]

    def __call__(self, *arguments: Any) -> Values:
        return self._graph(list(arguments))

    def stack(self, steps: Sequence[Values], first: int = 0) -> list[Any]:
        """Joins the results of several calls, from the result `first` on."""
        if not steps:
            traced: Any = self._traced
            values = [each and each.meta["val"] for each in traced[first:]]
            return [x if x is None else _none_like(x) for x in values]
        columns = list(zip(*steps, strict=True))[first:]
        return [None if each[0] is None else _stacked(each) for each in columns]


def _none_like(x: torch.Tensor) -> torch.Tensor:
    shape = [0, *map(internals.hint_of, x.shape)]
    return torch.empty(shape, dtype=x.dtype, device=x.device)


def _stacked(values: Values) -> torch.Tensor:
    return torch.stack(list(values)) if torch.is_tensor(values[0]) else torch.tensor(values)


def _copies(values: Values) -> list[Any]:
    return [each.clone() if torch.is_tensor(each) else each for each in values]


def _cond(condition: Any, if_true: Body, if_false: Body, operands: Values) -> Values:
    return (if_true if condition else if_false)(*operands)


def _while_loop(goes_on: Body, body: Body, first: Values, shared: Values) -> Values:
    carried = first
    while goes_on(*carried, *shared)[0]:
        carried = body(*carried, *shared)
    return _copies(first) if carried is first else carried


def _while_loop_with_history(goes_on: Body, body: Body, first: Values, shared: Values) -> Values:
    steps = [first]
    while goes_on(*steps[-1], *shared)[0]:
        steps.append(body(*steps[-1], *shared))
    return body.stack(steps[1:] or steps)


def _scan(body: Body, first: Values, sequences: Values, shared: Values) -> Values:
    carried, steps = first, []
    for items in zip(*(each.unbind() for each in sequences), strict=True):
        results = body(*carried, *items, *shared)
        carried = results[: len(first)]
        steps.append([None] * len(first) + list(results[len(first) :]))
    return [*(carried if steps else _copies(first)), *body.stack(steps, len(first))]


_DRIVERS: dict[str, Callable[..., Values]] = {
    "cond": _cond,
    "invoke_subgraph": lambda body, _, *operands: body(*operands),
    "map_impl": lambda body, sequences, shared: _scan(body, (), sequences, shared),
    "scan": _scan,
    "while_loop": _while_loop,
    "while_loop_stack_output": _while_loop_with_history,
}


def driver_of(node: fx.Node) -> Callable[..., Values] | None:
    """None for any other node, and for one whose graphs write to their operands."""
    if not isinstance(node.target, internals.HigherOrderOperator) or node.kwargs:
        return None
    return None if nodes.is_opaque(node) else _DRIVERS.get(node.target.__name__)

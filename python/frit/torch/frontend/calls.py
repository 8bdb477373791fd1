"""Reads and changes the calls of Dynamo's graph, whose example values share storage as eager's."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx

from frit.torch import internals
from frit.torch.shapes.meta import may_overlap

Function = Callable[..., Any]


def calls_in(module: fx.GraphModule) -> Iterator[fx.Node]:
    """Also those of the graphs within it, such as those of `checkpoint` and `torch.cond`."""
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            yield from [n for n in each.graph.nodes if n.op in ("call_function", "call_method")]


def tensors_of(sources: Iterable[fx.Node]) -> list[Tensor]:
    return [x for each in sources if isinstance(x := each.meta.get("example_value"), Tensor)]


def results_of(graph: fx.Graph) -> list[Tensor]:
    return tensors_of(graph.output_node().all_input_nodes)


def overlaps_itself(x: Tensor) -> bool:
    """Whether it may, in the call that is traced."""
    if x.layout != torch.strided or x.is_nested:
        return False
    return may_overlap(*([*map(internals.hint_of, each)] for each in (x.shape, x.stride())))


def is_dense(x: Tensor) -> bool:
    """Whether its elements fill a block of memory once, in the call that is traced."""
    if x.layout != torch.strided or x.is_nested:
        return True
    shape, strides = ([*map(internals.hint_of, each)] for each in (x.shape, x.stride()))
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 in shape or (span == math.prod(shape) and not may_overlap(shape, strides))


def is_on(sources: Iterable[fx.Node], storages: Container[int]) -> bool:
    """Whether any is a tensor on one of the storages."""
    return any(internals.storage_id(x) in storages for x in tensors_of(sources))


def intercept(module: fx.GraphModule, rules: Mapping[fx.Node, Function]) -> None:
    """A rule runs in place of a call. It takes the function that was called, and its arguments."""
    for node, rule in rules.items():
        with node.graph.inserting_before(node):
            call = node.graph.call_function(_ruled(rule, node.target), node.args, node.kwargs)
        replace(node, call)
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            each.recompile()


def replace(old: fx.Node, new: fx.Node) -> None:
    old.replace_all_uses_with(new, propagate_meta=True)
    old.graph.erase_node(old)


def _ruled(rule: Function, target: Function | str) -> Function:
    def method(x: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(x, str(target))(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        return rule(target if callable(target) else method, *args, **kwargs)

    return call

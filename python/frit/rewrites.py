"""Changes to Dynamo's graph, for calls that AOTAutograd would give another meaning than eager's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from frit.internals import is_written


def rewrite(module: fx.GraphModule) -> None:
    """Also rewrites the graphs within it, such as those of `checkpoint` and `torch.cond`."""
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            _rewrite_graph(each)


def _rewrite_graph(module: fx.GraphModule) -> None:
    windows = module.graph.find_nodes(op="call_method", target="unfold")
    written = [node for node in windows if is_written(node.meta["example_value"])]
    for node in written:
        _call_instead(node, _unfold)
    resized = module.graph.find_nodes(op="call_function", target=functional.interpolate)
    for node in resized:
        _call_instead(node, _interpolate)
    if written or resized:
        module.recompile()


def _call_instead(node: fx.Node, function: Any) -> None:
    with node.graph.inserting_before(node):
        call = node.graph.call_function(function, node.args, node.kwargs)
    node.replace_all_uses_with(call, propagate_meta=True)
    node.graph.erase_node(node)


def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A write through `unfold` is traced as its gradient, which zeroes what no window holds."""
    windows = x.unfold(dimension, size, step)
    if x.ndim == 0 or step < size:  # PyTorch refuses to write through windows that overlap.
        return windows
    axis = dimension % x.ndim
    count = windows.shape[axis]
    if count * step > x.shape[axis]:  # It refuses to write through this, if x is a view too.
        return x.as_strided(windows.shape, windows.stride())
    blocks = x.narrow(axis, 0, count * step).unflatten(axis, (count, step))
    blocks = blocks.narrow(axis + 1, 0, size)
    return torch.movedim(blocks, axis + 1, -1)


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """Eager's linear modes copy an axis whose size stays the same, whatever its scale."""
    if scale_factor is not None and mode.endswith("linear") and not kwargs.get("antialias"):
        extents = input.shape[2:]
        scales = (
            scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(extents)
        )
        scale_factor = [
            1.0 if scale > 1 and torch.sym_int(extent * scale) == extent else scale
            for extent, scale in zip(extents, scales, strict=True)
        ]
    result: Tensor = functional.interpolate(input, size, scale_factor, mode, *args, **kwargs)
    return result

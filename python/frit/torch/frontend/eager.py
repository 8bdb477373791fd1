"""Runs a whole graph in PyTorch, where its trace would lose something that eager does."""

import functools
import math
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true
from torch.nn import functional

from frit import fallback
from frit.torch import internals, nodes
from frit.torch.frontend.calls import Function, calls_in, intercept, is_on, results_of, tensors_of
from frit.torch.source import source_of

_SMOOTH_RESIZES = ("upsample_bilinear", "upsample_bilinear2d", "upsample_bicubic2d")
#: They convert a number to the dtype, and raise if it does not fit. Tracing leaves that out.
_CONVERTING = """
    add sub clamp clamp_min clamp_max clip fill full full_like new_full index_fill masked_fill pad
    scatter where
""".split()  # noqa: SIM905
#: How Dynamo records an `autograd.Function`, and a hook on a tensor.
_OWN_GRADIENTS = ("autograd_function_apply", "register_hook")
_FIXED_POINT = "PyTorch resizes bytes in fixed-point arithmetic"


def eagerly(module: fx.GraphModule, reason: str, culprit: fx.Node | None = None) -> Function:
    traced = (node for node in reversed(module.graph.nodes) if "stack_trace" in node.meta)
    source = source_of(culprit or next(traced, module.graph.output_node()))
    record = fallback.Fallback(fallback.WHOLE_GRAPH, reason, source)
    record_once = functools.cache(functools.partial(fallback.record, [record]))
    function = fallback.timed(record, module)

    def run(*arguments: Any) -> Any:
        fallback.check_allowed(record)
        record_once()
        return function(*arguments)

    return run


def left_to_pytorch(module: fx.GraphModule, written: Container[int]) -> Function | None:
    """For Dynamo's graph, and the storages that it writes. None if frit may compile it."""
    calls = list(calls_in(module))
    for node in filter(_is_data_with_history, calls):
        loss = "a write through `.data` has a gradient, which Dynamo would drop"
        record = fallback.Fallback(fallback.WHOLE_GRAPH, loss, source_of(node))
        fallback.check_allowed(record)
        fallback.record([record])
        raise internals.SkipFrame(f"frit: {record}")
    for node in calls:
        if reason := _objection_to(node, written):
            function = eagerly(module, reason, node)
            chosen = {each: at for each in calls if (at := _stream_of(each)) is not None}
            intercept(module, {n: functools.partial(_on_stream, at) for n, at in chosen.items()})
            return function
    return None


def _is_data_with_history(node: fx.Node) -> bool:
    """Dynamo reads `x.data` anew after the graph, so even running that in PyTorch loses it."""
    return nodes.label_of(node) == "_get_data_attr" and node.meta["example_value"].requires_grad


def _objection_to(node: fx.Node, written: Container[int]) -> str | None:
    if _stream_of(node) is not None or str(node.target).startswith("streams."):
        return "it chooses streams, or orders their work"
    result = node.meta.get("example_value")
    if nodes.label_of(node).rstrip("_") in _CONVERTING and _overflows(node, result):
        return "PyTorch may refuse a number that the dtype of the result cannot hold"
    if nodes.label_of(node) in _SMOOTH_RESIZES and getattr(result, "dtype", None) == torch.uint8:
        return _FIXED_POINT
    if nodes.label_of(node) in _OWN_GRADIENTS and _is_bypassed(node):
        return "tracing would skip an `autograd.Function` or a hook on a view that it returns"
    if nodes.label_of(node).rstrip("_") == "squeeze" and _squeezes_a_count(node):
        return "`squeeze` drops a size that depends on the data if it is 1, and a trace never does"
    if nodes.label_of(node).startswith("unsafe_"):
        return _objection_to_pieces(node, written)
    if nodes.label_of(node).rstrip("_") == "as_strided" and is_on([node], written):
        return "`as_strided` looks at a storage that is written, and a trace only has its values"
    if node.target in (functional.interpolate, functional.upsample, functional.upsample_nearest):
        args, kwargs = nodes.map_arguments(node, lambda each: each.meta["example_value"])
        return _objection_to_resizing(node.meta["example_value"], *args, **kwargs)
    return None


def _squeezes_a_count(node: fx.Node) -> bool:
    args, kwargs = nodes.map_arguments(node, lambda each: each.meta["example_value"])
    x = kwargs.get("input", args[0] if args else None)
    axes = [*args[1:], *(each for name, each in kwargs.items() if name != "input")]
    named = fx.node.map_aggregate(axes[0], internals.hint_of) if axes else range(x.ndim)
    named = named if isinstance(named, Sequence) else [named]
    return any(
        has_free_unbacked_symbols(size) and not statically_known_true(size > 1)
        for size in (x.shape[axis] for axis in named if x.ndim)
    )


def _overflows(node: fx.Node, result: object) -> bool:
    if not isinstance(result, Tensor) or result.dtype == torch.bool or result.is_complex():
        return False
    limits = torch.finfo(result.dtype) if result.is_floating_point() else torch.iinfo(result.dtype)
    name = nodes.label_of(node).rstrip("_")
    if name.startswith(("clamp", "clip")) and not result.is_floating_point():
        return False  # Wide bounds clamp nothing.
    is_scaled = name in ("add", "sub")
    numbers = [node.kwargs.get("alpha")] if is_scaled else [*node.args, *node.kwargs.values()]
    return any(
        isinstance(each, (int, float))
        and not ((limits.min or -limits.max) <= each <= limits.max)
        and (math.isfinite(each) or not result.is_floating_point())
        for each in numbers
    )


def _is_bypassed(function: fx.Node) -> bool:
    """A result that shares memory with an input or another result is made again from their base."""
    made = tensors_of([function]) or tensors_of(function.users)
    operands = set(map(internals.storage_id, tensors_of(function.all_input_nodes)))
    for storage in operands.intersection(map(internals.storage_id, made)):
        tied = [x for x in results_of(function.graph) if internals.storage_id(x) == storage]
        if is_on(function.graph.find_nodes(op="placeholder"), {storage}):
            tied = [x for x in tied if not any(x is each for each in made)]
        elif len(tied) < 2:
            continue
        if any(x.requires_grad for x in tied):
            return True
    return False


def _objection_to_pieces(split: fx.Node, written: Container[int]) -> str | None:
    wholes = tensors_of(split.all_input_nodes)
    storages = set(map(internals.storage_id, wholes))
    if any(x.requires_grad for x in wholes):
        results = results_of(split.graph)
        if any(x.requires_grad and internals.storage_id(x) in storages for x in results):
            return "tracing would copy a piece of `unsafe_chunk` or its like that it returns"
    elif is_on(split.all_input_nodes, written) and any(
        x.requires_grad and not x.is_leaf for x in tensors_of(split.graph.nodes)
    ):
        return "only eager hides from autograd the writes beside a piece of `unsafe_chunk`"
    return None


def _stream_of(node: fx.Node) -> int | None:
    """Dynamo records `with stream:` only as this note, which running its graph ignores."""
    index: int | None = node.meta.get("custom", {}).get("stream")
    return index


def _on_stream(index: int, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with internals.stream_at(index):
        return function(*args, **kwargs)


def _objection_to_resizing(
    result: Tensor,
    input: Tensor,
    size: object = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> str | None:
    if input.dtype == torch.uint8 and mode in ("bilinear", "bicubic") and not antialias:
        return _FIXED_POINT
    if scale_factor is None or recompute_scale_factor or not mode.startswith("nearest"):
        return None
    scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * input.ndim
    for scale, before, after in zip(scales, input.shape[2:], result.shape[2:], strict=False):
        if any(whole < scale < whole + 1 and after == before * whole for whole in (1, 2)):
            return "some of PyTorch's kernels ignore a scale that keeps or doubles a size"
    return None

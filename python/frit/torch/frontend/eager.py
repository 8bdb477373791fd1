"""Runs a whole graph in PyTorch, where its trace would lose something that eager does."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from frit import fallback
from frit.torch import internals, nodes
from frit.torch.frontend.rewrites import calls_in, intercept
from frit.torch.source import source_of

Function = Callable[..., Any]

_SMOOTH_RESIZES = ("upsample_bilinear", "upsample_bilinear2d", "upsample_bicubic2d")
#: They convert a number to the dtype, and raise if it does not fit. Tracing leaves that out.
_CONVERTING = """
    add sub clamp clamp_min clamp_max clip fill full full_like new_full index_fill masked_fill pad
    scatter where
""".split()  # noqa: SIM905
_RESHAPES = ("flatten", "ravel", "reshape", "reshape_as", "unflatten", "view", "view_as")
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


def left_to_pytorch(module: fx.GraphModule) -> Function | None:
    """For Dynamo's graph. None if frit can compile it."""
    calls = list(calls_in(module))
    for node in calls:
        if reason := _objection_to(node):
            function = eagerly(module, reason, node)
            chosen = {each: at for each in calls if (at := _stream_of(each)) is not None}
            intercept(module, {n: functools.partial(_on_stream, at) for n, at in chosen.items()})
            return function
    inputs = [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]
    if any(isinstance(each, torch.SymInt) for each in inputs) and misplaces_a_view(module):
        return eagerly(module, "it returns a reshaped view of a strided input that it writes")
    return None


def misplaces_a_view(module: fx.GraphModule) -> bool:
    """Where AOTAutograd cannot replay a reshaped view of a written input, it gives that view the
    wrong place in the input's storage."""
    inputs = _tensors(module.graph.find_nodes(op="placeholder"))
    strided = {
        internals.storage_id(x)
        for x in inputs
        if x.layout == torch.strided
        and internals.is_written(x)
        and not (x.is_contiguous() and statically_known_true(x.storage_offset() == 0))
    }
    reshapes = (node for node in calls_in(module) if nodes.label_of(node) in _RESHAPES)
    strided &= set(map(internals.storage_id, _tensors(reshapes)))
    return any(
        internals.storage_id(x) in strided and not any(x is each for each in inputs)
        for x in _tensors(module.graph.output_node().all_input_nodes)
    )


def _objection_to(node: fx.Node) -> str | None:
    if _stream_of(node) is not None or str(node.target).startswith("streams."):
        return "it chooses streams, or orders their work"
    result = node.meta.get("example_value")
    if nodes.label_of(node).rstrip("_") in _CONVERTING and _overflows(node, result):
        return "PyTorch may refuse a number that the dtype of the result cannot hold"
    if nodes.label_of(node) in _SMOOTH_RESIZES and getattr(result, "dtype", None) == torch.uint8:
        return _FIXED_POINT
    if nodes.label_of(node).startswith("unsafe_") and (reason := _objection_to_pieces(node)):
        return reason
    if re.fullmatch(r"_foreach_\w+_", nodes.label_of(node)) and _updates_a_result_of_autograd(node):
        return "tracing gives an in-place `_foreach_` op another gradient than eager does"
    if node.target in (functional.interpolate, functional.upsample, functional.upsample_nearest):
        args, kwargs = nodes.map_arguments(node, lambda each: each.meta["example_value"])
        return _objection_to_resizing(node.meta["example_value"], *args, **kwargs)
    return None


def _overflows(node: fx.Node, result: object) -> bool:
    if not isinstance(result, Tensor) or result.dtype == torch.bool or result.is_complex():
        return False
    limits = torch.finfo(result.dtype) if result.is_floating_point() else torch.iinfo(result.dtype)
    name = nodes.label_of(node).rstrip("_")
    if (
        name.startswith(("clamp", "clip")) and not result.is_floating_point()
    ):  # Wide bounds clamp nothing.
        return False
    is_scaled = name in ("add", "sub")
    numbers = [node.kwargs.get("alpha")] if is_scaled else [*node.args, *node.kwargs.values()]
    return any(
        isinstance(each, (int, float))
        and not ((limits.min or -limits.max) <= each <= limits.max)
        and (math.isfinite(each) or not result.is_floating_point())
        for each in numbers
    )


def _tensors(sources: Iterable[fx.Node]) -> list[Tensor]:
    return [x for each in sources if isinstance(x := each.meta.get("example_value"), Tensor)]


def _updates_a_result_of_autograd(update: fx.Node) -> bool:
    """An optimizer updates leaves, and those compile."""
    written: list[fx.Node] = []
    fx.map_arg(update.args[:1] or update.kwargs.get("self"), written.append)
    return not all(x.is_leaf for x in _tensors(written))


def _objection_to_pieces(split: fx.Node) -> str | None:
    def sharers(sources: Iterable[fx.Node]) -> list[Tensor]:
        return [x for x in _tensors(sources) if internals.storage_id(x) in storages]

    wholes = _tensors(split.all_input_nodes)
    storages = set(map(internals.storage_id, wholes))
    if any(x.requires_grad for x in wholes):
        if any(x.requires_grad for x in sharers(split.graph.output_node().all_input_nodes)):
            return "tracing would copy a piece of `unsafe_chunk` or its like that it returns"
    elif any(x.requires_grad and not x.is_leaf for x in _tensors(split.graph.nodes)) and any(
        map(internals.is_written, sharers(split.graph.nodes))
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

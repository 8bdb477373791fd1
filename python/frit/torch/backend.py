"""The function that `torch.compile(backend="frit")` calls with each graph that Dynamo captures."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from frit._native import Error
from frit.torch import internals
from frit.torch.frontend.aliases import return_views_of_inputs
from frit.torch.frontend.calls import overlaps_itself, results_of
from frit.torch.frontend.decompositions import decompositions
from frit.torch.frontend.eager import eagerly, left_to_pytorch
from frit.torch.frontend.freezing import FrozenGraph
from frit.torch.frontend.options import parse
from frit.torch.frontend.partition import partition
from frit.torch.frontend.retrace import (
    Traced,
    check_merge,
    counting_versions,
    following_overlaps,
    sharing_storage,
)
from frit.torch.frontend.rewrites import rewrite
from frit.torch.frontend.writes import UntraceableError, check_written_input, written_storages
from frit.torch.runtime.call import BackwardGraph, CompiledGraph


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    name: str | None = None,  # torch.compile passes on the name that the user gave the region.
) -> Callable[..., Any]:
    freezing = parse(mode, options).freezing
    written = written_storages(module)
    if (function := left_to_pytorch(module, written)) is not None:
        return function
    rewrite(module, written)
    retrace = functools.partial(_trace_writes, module, freezing=False)
    try:
        traced = (_trace_writes if written else _trace)(module, example_inputs, freezing)
    except UntraceableError as error:
        if sharing_storage(example_inputs):  # Those of another call may not.
            return following_overlaps(None, module, retrace)
        return eagerly(module, error.reason)
    return following_overlaps(traced, module, retrace) if traced.mutates else traced.function


def _trace_writes(module: fx.GraphModule, inputs: Sequence[Any], freezing: bool) -> Traced:
    """AOTAutograd refuses many writes that eager allows. frit compiles nothing until a call."""
    try:
        return _trace(module, inputs, freezing)
    except (Error, internals.DynamoSignal):
        raise
    except (AssertionError, RuntimeError) as error:
        summary = str(error).partition("\n")[0]
        raise UntraceableError(f"PyTorch cannot trace its writes: {summary}") from error


def _trace(module: fx.GraphModule, inputs: Sequence[Any], freezing: bool) -> Traced:
    mutated: list[int] = []
    merged: list[int] = []
    merges = False

    def compile_forward(graph: fx.GraphModule, _: object, *, has_backward: bool) -> Any:
        nonlocal merges
        merges = internals.traced_input_count() < len(inputs)
        if merges:
            check_merge(graph, inputs)
            merged.extend(internals.merged_without_base(graph))
        mutated.extend(internals.mutated_inputs(graph))
        placeholders = graph.graph.find_nodes(op="placeholder")
        for at in mutated:
            check_written_input(placeholders[at].meta["val"])
        return_views_of_inputs(graph)
        internals.forget_steps_past_a_base()
        compile_rest = functools.partial(
            CompiledGraph, mutated_inputs=mutated, has_backward=has_backward
        )
        if freezing and not has_backward:
            candidates = set(internals.static_inputs(graph, module)) - set(mutated)
            return FrozenGraph(graph, candidates, compile_rest)
        return compile_rest(graph)

    trace = internals.aot_autograd(
        fw_compiler=functools.partial(compile_forward, has_backward=True),
        bw_compiler=lambda graph, _: BackwardGraph(graph),
        inference_compiler=functools.partial(compile_forward, has_backward=False),
        decompositions=decompositions(),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )
    has_windows = any(x.requires_grad and overlaps_itself(x) for x in results_of(module.graph))
    with internals.expecting_dense_gradients() if has_windows else contextlib.nullcontext():
        function = trace(module, inputs)
    if merged:
        function = counting_versions(function, inputs, merged)
    return Traced(function, bool(mutated), merges)

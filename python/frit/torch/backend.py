"""The function that `torch.compile(backend="frit")` calls with each graph that Dynamo captures."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from frit._native import Error
from frit.torch import internals
from frit.torch.cache import private
from frit.torch.cache.artifact import precompile
from frit.torch.cache.code import Recipe
from frit.torch.cache.entry import Entry, entry_for
from frit.torch.frontend import quantization
from frit.torch.frontend.aliases import return_views_of_inputs
from frit.torch.frontend.calls import Function, is_dense, results_of
from frit.torch.frontend.decompositions import decompositions
from frit.torch.frontend.eager import eagerly, left_to_pytorch
from frit.torch.frontend.options import Options, parse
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
from frit.torch.runtime.snapshot import holds_tensors, passing_on_versions


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    name: str | None = None,  # torch.compile passes on the name that the user gave the region.
) -> Callable[..., Any]:
    settings = parse(mode, options)
    compile_with = functools.partial(_compile, module, example_inputs, settings)
    placeholders = module.graph.find_nodes(op="placeholder")
    holders = [
        at
        for at, (node, x) in enumerate(zip(placeholders, example_inputs, strict=True))
        if settings.freezing and holds_tensors(x) and internals.is_marked_static(node)
    ]
    if private.is_precompiling():
        return precompile(compile_with, holders)
    return passing_on_versions(compile_with(entry_for(module, settings)), holders)


def _compile(
    module: fx.GraphModule, inputs: Sequence[Any], settings: Options, entry: Entry
) -> Function:
    written = written_storages(module)
    if (function := left_to_pytorch(module, written)) is not None:
        return function
    rewrite(module, written)

    def retrace(others: Sequence[Any]) -> Traced:
        return _trace_writes(module, others, dataclasses.replace(settings, freezing=False), Entry())

    try:
        traced = (_trace_writes if written else _trace)(module, inputs, settings, entry)
    except UntraceableError as error:
        if sharing_storage(inputs):  # Those of another call may not.
            return following_overlaps(None, module, retrace)
        return eagerly(module, error.reason)
    return following_overlaps(traced, module, retrace) if traced.mutates else traced.function


def _trace_writes(
    module: fx.GraphModule, inputs: Sequence[Any], settings: Options, entry: Entry
) -> Traced:
    """AOTAutograd refuses many writes that eager allows. frit compiles nothing until a call."""
    try:
        return _trace(module, inputs, settings, entry)
    except (Error, internals.DynamoSignal):
        raise
    except (AssertionError, RuntimeError) as error:
        summary = str(error).partition("\n")[0]
        raise UntraceableError(f"PyTorch cannot trace its writes: {summary}") from error


def _trace(
    module: fx.GraphModule, inputs: Sequence[Any], settings: Options, entry: Entry
) -> Traced:
    """If the trace is cached, no compiler is called. What they learn must go into the Recipe."""
    merged: list[int] = []
    backward = Recipe(is_backward=True, reduces_overhead=settings.reduces_overhead)

    def compile_forward(graph: fx.GraphModule, _: object, *, has_backward: bool) -> Any:
        merges = internals.traced_input_count() < len(inputs)
        if merges:
            check_merge(graph, inputs)
            merged.extend(internals.merged_without_base(graph))
        mutated = internals.mutated_inputs(graph)
        placeholders = graph.graph.find_nodes(op="placeholder")
        for at in mutated:
            check_written_input(placeholders[at].meta["val"])
        return_views_of_inputs(graph)
        internals.forget_steps_past_a_base()
        recipe = Recipe(
            has_backward=has_backward,
            reduces_overhead=settings.reduces_overhead,
            mutated=mutated,
            merges=merges,
            tokens=internals.token_count(),
            static=internals.static_inputs(graph, module)
            if settings.freezing and not has_backward
            else None,
        )
        return entry.compile(graph, recipe)

    trace = internals.aot_autograd(
        fw_compiler=functools.partial(compile_forward, has_backward=True),
        bw_compiler=lambda graph, _: entry.compile(graph, backward),
        inference_compiler=functools.partial(compile_forward, has_backward=False),
        decompositions=decompositions() | quantization.rules(),
        partition_fn=partition,
        keep_inference_input_mutations=True,
        ignore_shape_env=internals.has_fixed_sizes(),
    )
    has_gaps = any(x.requires_grad and not is_dense(x) for x in results_of(module.graph))
    with (
        internals.expecting_dense_gradients() if has_gaps else contextlib.nullcontext(),
        entry.in_use(module),
    ):
        function = trace(module, inputs)
    if merged:
        function = counting_versions(function, inputs, merged)
    return Traced(function, bool(entry.forward.mutated), entry.forward.merges)

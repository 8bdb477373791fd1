"""The function that `torch.compile(backend="frit")` calls with each graph that Dynamo captures."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from frit import fallback, internals
from frit.call import CompiledGraph
from frit.decompositions import decompositions
from frit.freezing import freeze
from frit.options import parse
from frit.overlap import OverlapError
from frit.partition import partition
from frit.source import source_of


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    name: str | None = None,  # torch.compile passes on the name that the user gave the region.
) -> Callable[..., Any]:
    freezing = parse(mode, options).freezing
    mutated: list[int] = []

    def compile_forward(graph: fx.GraphModule, _: object, *, freezes: bool = False) -> Any:
        mutated.extend(internals.mutated_inputs(graph))
        compile_rest = functools.partial(CompiledGraph, mutated_inputs=mutated)
        if freezes:
            return freeze(graph, set(internals.static_inputs(graph)) - set(mutated), compile_rest)
        return compile_rest(graph)

    compiled = internals.aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda graph, _: CompiledGraph(graph, is_backward=True),
        inference_compiler=functools.partial(compile_forward, freezes=freezing),
        decompositions=decompositions(),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return _eager_on_overlap(compiled, module) if mutated else compiled


def _eager_on_overlap(compiled: Callable[..., Any], module: fx.GraphModule) -> Callable[..., Any]:
    """Only the program as the user wrote it has the order of its reads and writes."""
    last = next((node for node in reversed(module.graph.nodes) if "stack_trace" in node.meta), None)
    record = fallback.Fallback(
        "a whole graph",
        "an input that it mutates shares memory with another input",
        source_of(last or module.graph.output_node()),
    )
    record_once = functools.cache(lambda: fallback.record([record]))
    # Dynamo is switched off around whatever a backend returns, and once is enough.
    compiled = internals.innermost_fn(compiled)

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OverlapError:
            fallback.check_allowed(record)
        record_once()
        return module(*arguments)

    return call

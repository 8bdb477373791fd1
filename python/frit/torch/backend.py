"""The function that `torch.compile(backend="frit")` calls with each graph that Dynamo captures."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from frit.torch import internals
from frit.torch.frontend.decompositions import decompositions
from frit.torch.frontend.eager import left_to_pytorch
from frit.torch.frontend.freezing import FrozenGraph
from frit.torch.frontend.options import parse
from frit.torch.frontend.partition import partition
from frit.torch.frontend.retrace import Traced, following_overlaps
from frit.torch.frontend.rewrites import rewrite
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
    if (function := left_to_pytorch(module)) is not None:
        return function
    rewrite(module)
    traced = _trace(module, example_inputs, freezing)
    if not traced.mutates and not traced.loses_tokens:
        return traced.function
    return following_overlaps(traced, module, functools.partial(_trace, module, freezing=False))


def _trace(module: fx.GraphModule, inputs: Sequence[Any], freezing: bool) -> Traced:
    mutated: list[int] = []
    merges = has_effects = False

    def compile_forward(graph: fx.GraphModule, _: object, *, has_backward: bool) -> Any:
        nonlocal merges, has_effects
        merges = internals.traced_input_count() < len(inputs)
        has_effects = any(node.target is internals.with_effects for node in graph.graph.nodes)
        mutated.extend(internals.mutated_inputs(graph))
        compile_rest = functools.partial(
            CompiledGraph, mutated_inputs=mutated, has_backward=has_backward
        )
        if freezing and not has_backward:
            candidates = set(internals.static_inputs(graph, module)) - set(mutated)
            return FrozenGraph(graph, candidates, compile_rest)
        return compile_rest(graph)

    function = internals.aot_autograd(
        fw_compiler=functools.partial(compile_forward, has_backward=True),
        bw_compiler=lambda graph, _: BackwardGraph(graph),
        inference_compiler=functools.partial(compile_forward, has_backward=False),
        decompositions=decompositions(),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
    return Traced(function, bool(mutated), merges, loses_tokens=merges and has_effects)

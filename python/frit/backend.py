"""The function that `torch.compile(backend="frit")` calls with each graph that Dynamo captures."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from frit.call import CompiledGraph
from frit.decompositions import decompositions
from frit.internals import aot_autograd, min_cut_rematerialization_partition


def backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    compiler = aot_autograd(
        fw_compiler=lambda graph, _: CompiledGraph(graph),
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return compiler(module, example_inputs)

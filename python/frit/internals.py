"""Every private name of PyTorch that the backend relies on."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state

__all__ = [
    "OpOverload",
    "aot_autograd",
    "assert_size_stride",
    "empty_strided",
    "expression_of",
    "mark_boxed",
    "min_cut_rematerialization_partition",
    "reinterpret",
    "run_and_save_rng_state",
    "run_with_rng_state",
    "schema_of",
    "static_inputs",
]

_guards: Any = torch._C._dynamo.guards

# These skip the dispatcher, and so take a third of the time of their public counterparts.

#: (shape, strides, dtype) -> a new CPU tensor
empty_strided: Callable[..., torch.Tensor] = _guards._empty_strided_cpu
#: (base, shape, strides, offset from the base's first element) -> a tensor on the same storage
reinterpret: Callable[..., torch.Tensor] = _guards._reinterpret_tensor
#: (tensor, shape, strides) raises AssertionError if they differ
assert_size_stride: Callable[..., object] = _guards.assert_size_stride


def schema_of(op: OpOverload) -> Any:
    return op._schema


def expression_of(number: torch.SymInt | torch.SymFloat | torch.SymBool) -> Any:
    """The SymPy expression. Unlike `int(number)`, reading it adds no guard."""
    return number.node.expr


def mark_boxed(function: Any) -> None:
    """Tells AOTAutograd to pass the arguments as one list, which the function may empty."""
    function._boxed_call = True


def static_inputs() -> list[int]:
    """The positions of the parameters and buffers among the inputs of the graph being compiled."""
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return []
    return list(context.fw_metadata.static_input_indices)

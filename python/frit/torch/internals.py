"""The private names of PyTorch that the backend relies on. cache/private.py has the cache's."""

import dataclasses
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._C._functionalization import get_view_meta_sequence
from torch._decomp import _core_aten_decompositions_post_autograd as core_decompositions
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.eval_frame import innermost_fn
from torch._dynamo.exc import SkipFrame
from torch._dynamo.exc import TorchDynamoException as DynamoSignal
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._functorch import config as functorch_config
from torch._functorch._aot_autograd.descriptors import (
    BufferAOTInput,
    ParamAOTInput,
    PlainAOTInput,
    SubclassGetAttrAOTInput,
    SyntheticBaseAOTInput,
)
from torch._functorch._aot_autograd.schemas import OutputType
from torch._functorch.partitioners import default_partition, min_cut_rematerialization_partition
from torch._guards import TracingContext, tracing
from torch._higher_order_ops.associative_scan import generic_associative_scan
from torch._higher_order_ops.effects import with_effects
from torch._higher_order_ops.out_dtype import out_dtype
from torch._inductor import config as inductor_config
from torch._inductor.inductor_prims import fma
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch._prims_common import suggest_memory_format
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes as outside_modes
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

__all__ = [
    "DynamoSignal",
    "HigherOrderOperator",
    "OpOverload",
    "OpOverloadPacket",
    "SkipFrame",
    "TorchDispatchMode",
    "aot_autograd",
    "base_of",
    "bounds",
    "core_decompositions",
    "current_stream",
    "default_partition",
    "empty_strided_cpu",
    "evaluate",
    "expecting_dense_gradients",
    "expression_of",
    "fma",
    "forget_steps_past_a_base",
    "generic_associative_scan",
    "get_decompositions",
    "has_new_version",
    "hint_of",
    "innermost_fn",
    "is_functional",
    "is_marked_static",
    "is_opaque",
    "is_plain",
    "is_profiling",
    "is_ragged_size",
    "is_tracing",
    "mark_boxed",
    "may_share_elements",
    "min_cut_rematerialization_partition",
    "merged_without_base",
    "mutated_inputs",
    "out_dtype",
    "outside_modes",
    "profiler_event",
    "python_code",
    "quantized_kernels",
    "range_of",
    "partitioning_for_frit",
    "reinterpret",
    "returned_views",
    "returns_custom_view_of_written",
    "run_and_save_rng_state",
    "run_with_rng_state",
    "schema_of",
    "static_inputs",
    "storage_id",
    "stored_results",
    "stream_at",
    "suggest_memory_format",
    "token_count",
    "traced_input_count",
    "traced_value",
    "tracing_fixed_sizes",
    "version_of",
    "views_behind",
    "with_effects",
    "writing_through_views",
]

_guards: Any = torch._C._dynamo.guards
_PYTHON = torch._C.DispatchKey.Python

# These skip the dispatcher, and so take a third of the time of their public counterparts.

#: (shape, strides, dtype) -> a new CPU tensor
empty_strided_cpu: Callable[..., torch.Tensor] = _guards._empty_strided_cpu
#: (base, shape, strides, offset from the base's first element) -> a tensor on the same storage
reinterpret: Callable[..., torch.Tensor] = _guards._reinterpret_tensor

#: How often a tensor has been written. One that was made in inference mode raises.
version_of: Callable[[torch.Tensor], int] = operator.attrgetter("_version")

#: The flag by which Inductor's kernels choose to record an event, read without a Python frame.
is_profiling = functools.partial(getattr, torch.autograd.profiler, "_is_profiler_enabled")
#: (name) -> a context manager, which a profile shows as it does an operator
profiler_event = torch._C._profiler._RecordFunctionFast


def schema_of(op: OpOverload) -> Any:
    return op._schema


def expression_of(number: torch.SymInt | torch.SymFloat | torch.SymBool) -> Any:
    """The SymPy expression. Unlike `int(number)`, reading it adds no guard."""
    return number.node.expr


def hint_of(size: Any) -> int:
    """Its value in the call that is traced, without a guard. Any will do for one from the data."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return hint if isinstance(hint, int) else 1


def is_ragged_size(number: Any) -> bool:
    """Whether it stands for the lengths of a jagged tensor, and so is no number in a call."""
    hint = number.node.hint
    return isinstance(hint, torch.SymInt) and bool(hint.node.is_nested_int())


def range_of(number: Any) -> tuple[float, float]:
    """The least and the greatest value that Dynamo's guards allow an integer."""
    return _ends(number.node.shape_env.bound_sympy(number.node.expr))


def bounds(expression: Any, ranges: Mapping[Any, tuple[float, float]]) -> tuple[float, float]:
    """The same for an integer expression in symbols of the given ranges."""
    infinities = {-math.inf: -int_oo, math.inf: int_oo}
    known: Any = {
        symbol: ValueRanges(*(infinities.get(end, end) for end in ends))
        for symbol, ends in ranges.items()
    }
    return _ends(bound_sympy(expression, known))


def _ends(values: Any) -> tuple[float, float]:
    low, high = values.lower, values.upper
    return int(low) if low.is_Integer else -math.inf, int(high) if high.is_Integer else math.inf


def python_code(expression: Any) -> str:
    """As Dynamo writes it in a guard."""
    return str(PythonPrinter().doprint(expression))


def evaluate(code: str, **names: Any) -> Any:
    """With the names that `python_code` may use."""
    return eval(code, SYMPY_INTERP | names)


def current_stream(ordinal: int) -> int:
    """The cudaStream_t on which this thread's PyTorch ops run."""
    return torch._C._cuda_getCurrentRawStream(ordinal)


def stream_at(index: int) -> Any:
    """Dynamo hands a graph its streams through a table, which it fills before each call."""
    return get_external_object_by_index(index)


def partitioning_for_frit(*, may_merge_nodes: bool) -> Any:
    """Makes the partitioner replay a GPU's draws as it does the CPU's, without generators.

    It may also recompute the operand of a product, which frit does as it packs that operand.
    """
    return functorch_config.patch(
        graphsafe_rng_functionalization=False,
        ban_recompute_materialized_backward=False,
        cse=functorch_config.cse and may_merge_nodes,
    )


def quantized_kernels() -> Any:
    """The module that defines `quantized_decomposed`, or None if no graph can hold those ops."""
    return sys.modules.get("torch.ao.quantization.fx._decomposed")


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are in memory. Autograd also makes lazy zeros and lazy negations."""
    return not tensor._is_zerotensor() and not tensor.is_neg()


def is_opaque(value: object) -> bool:
    """Whether it is a tensor whose ops do more than to read its memory, as under vmap."""
    if not isinstance(value, torch.Tensor):
        return False
    if type(value) is not torch.Tensor and torch._C._dispatch_keys(value).has(_PYTHON):
        return True
    return not torch._C._has_storage(value) and value.layout == torch.strided


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for tensors that share a storage, also while they are traced."""
    try:
        return int(tensor.untyped_storage()._cdata)
    except NotImplementedError:  # It is sparse or batched.
        return id(tensor)


def has_new_version(example: torch.Tensor) -> bool:
    """Dynamo's trace may have written it. Making an example of some layouts also counts as that."""
    return example.is_inference() or example._version > 0


def is_tracing() -> bool:
    return TracingContext.try_get() is not None


def is_functional(x: torch.Tensor) -> bool:
    """Whether AOTAutograd is making its writes pure. It has the strides that eager's would."""
    return isinstance(x, FunctionalTensor)


def traced_value(functional: Any) -> torch.Tensor:
    """What stands for it in the pure graph, with the strides that the last write gave."""
    return torch._from_functional_tensor(functional.elem)


def views_behind(functional: Any) -> list[str]:
    """The ops that lead to it from its base, such as "expand" and "select_int"."""
    return _names_of(get_view_meta_sequence(functional.elem))


def _names_of(views: Iterable[Any]) -> list[str]:
    return [type(each).__name__.removesuffix("_ViewMeta") for each in views]


def writing_through_views() -> Any:
    """Else a custom op finds what it writes by an offset, which nothing guards or keeps."""
    return inductor_config.patch(enable_auto_functionalized_v2=False)


@contextmanager
def tracing_fixed_sizes() -> Iterator[None]:
    """Lets AOTAutograd trace real tensors, outside Dynamo."""
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    context = TracingContext(mode)
    # It would replay a result's views on the merged input, in place of the one that was viewed.
    with tracing(context), functorch_config.patch(view_replay_for_aliased_outputs=False):
        yield


def has_fixed_sizes() -> bool:
    """Such a trace still needs symbols for what comes from the data, such as a loop's count."""
    context: Any = TracingContext.try_get()
    return context is not None and bool(context.fake_mode.static_shapes)


def expecting_dense_gradients() -> Any:
    """Else AOTAutograd copies the gradient of each result to that result's strides."""
    return functorch_config.patch(guess_tangent_strides_as_outputs=False)


def traced_input_count() -> int:
    """How many inputs AOTAutograd has left, having merged those that overlap."""
    traced: Any = TracingContext.get().fw_metadata
    return len(traced.input_info)


def token_count() -> int:
    """One for each kind of side effect comes before a forward graph's inputs and its results."""
    traced: Any = TracingContext.get().fw_metadata
    return len(traced.tokens)


def mark_boxed(function: Any) -> None:
    """Tells AOTAutograd to pass the arguments as one list, which the function may empty."""
    function._boxed_call = True


def may_share_elements(a: torch.Tensor, b: torch.Tensor, *, symbolic: bool = False) -> bool:
    """For tensors on one storage. It is the test that AOTAutograd applies when it traces."""
    return bool(_guards.compute_overlapping_tensors([a, b], symbolic=symbolic))


def is_marked_static(node: fx.Node) -> bool:
    """For an input of Dynamo's graph. Not one that FSDP refills, with no change of its version."""
    is_marked = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    source = getattr(node, "_dynamo_source", None)
    return bool(is_marked) and not (source and source.guard_source.is_fsdp_module())


def static_inputs(module: fx.GraphModule, captured: fx.GraphModule) -> list[int]:
    """The positions of parameters and buffers in a forward graph, made from Dynamo's `captured`."""
    marks = list(map(is_marked_static, captured.graph.find_nodes(op="placeholder")))
    origins = [_whole(node.meta.get("desc")) for node in module.graph.find_nodes(op="placeholder")]
    return [
        position
        for position, origin in enumerate(origins)
        if isinstance(origin, (ParamAOTInput, BufferAOTInput))
        or (isinstance(origin, PlainAOTInput) and marks[origin.idx])
    ]


def _whole(origin: object) -> object:
    """A tensor subclass, such as a quantized weight, arrives as the tensors that it holds.

    The shard of a DTensor does not stand for the whole, since its version counts no write to that.
    """
    if isinstance(origin, SubclassGetAttrAOTInput) and origin.attr != "_local_tensor":
        return _whole(origin.base)
    return origin


def merged_without_base(module: fx.GraphModule) -> list[int]:
    """One of Dynamo's inputs for each storage that AOTAutograd has made a new tensor of."""
    origins: list[Any] = [n.meta.get("desc") for n in module.graph.find_nodes(op="placeholder")]
    merged: list[Any] = [each for each in origins if isinstance(each, SyntheticBaseAOTInput)]
    return [each.base_of.idx for each in merged]


def mutated_inputs(module: fx.GraphModule) -> list[int]:
    """Some are written by the forward graph itself, and some by AOTAutograd after it.

    Empty if tensor subclasses have been split into several inputs.
    """
    context = TracingContext.try_get()
    if context is None or (traced := context.fw_metadata) is None:
        return []
    # One token for each kind of side effect comes before the inputs.
    tokens = len(traced.tokens)
    if len(module.graph.find_nodes(op="placeholder")) != tokens + len(traced.input_info):
        return []
    return [tokens + index for index, each in enumerate(traced.input_info) if each.mutates_data]


def stored_results() -> dict[int, int]:
    """For each input that AOTAutograd writes after the forward graph, the result that it takes."""
    traced: Any = TracingContext.get().fw_metadata
    tokens, stored = len(traced.tokens), traced.mutated_inp_runtime_indices
    return {tokens + at: result for result, at in enumerate(stored, tokens)}


class ReturnedView(NamedTuple):
    """A result that views an input. Both are given by their positions in the forward graph."""

    result: int
    input: int
    requires_grad: bool
    steps: list[str]
    #: Whether AOTAutograd repeats the steps on the input. Else it takes the result's geometry.
    is_replayed: bool


def returned_views() -> Iterator[ReturnedView]:
    """Not those of an input whose shape or storage the graph changes."""
    traced: Any = TracingContext.get().fw_metadata
    tokens = len(traced.tokens)
    for result, each in enumerate(traced.output_info, tokens + len(stored_results())):
        # The pieces of a split that need gradients have a base, and yet are passed on as they are.
        is_piece = each.output_type is OutputType.non_alias and each.base_idx is not None
        if is_piece or (each.output_type is OutputType.alias_of_input and each.view_meta_sequence):
            steps = [] if is_piece else each.view_meta_sequence.sequence
            is_replayed = functorch_config.view_replay_for_aliased_outputs and not any(
                step.has_symbolic_inputs for step in steps
            )
            at = tokens + each.base_idx
            yield ReturnedView(result, at, each.requires_grad, _names_of(steps), is_replayed)


def forget_steps_past_a_base() -> None:
    """Makes AOTAutograd take the geometry of a result that it ties to another one, if it must.

    It would repeat on the other result all the steps from the temporary to this one. That is right
    only if the other is the temporary, and where autograd sees no view, it may be any view of it.
    """
    traced: Any = TracingContext.get().fw_metadata
    for position, each in enumerate(traced.output_info):
        steps = each.view_meta_sequence
        if each.output_type is OutputType.alias_of_input or steps is None:
            continue
        if not each.requires_grad or "detach" in _names_of(steps.sequence):
            traced.output_info[position] = dataclasses.replace(each, view_meta_sequence=None)


def returns_custom_view_of_written() -> bool:
    """Whether an `autograd.Function` may have returned a written input, or a view of one."""
    traced: Any = TracingContext.get().fw_metadata
    return any(each.mutates_data and each.requires_grad for each in traced.input_info) and any(
        each.output_type is OutputType.custom_function_view for each in traced.output_info
    )

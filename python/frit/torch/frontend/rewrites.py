"""Changes to Dynamo's graph, for calls that AOTAutograd would give another meaning than eager's,
or would leave as one op that PyTorch must run.

A rule is traced in place of a call. It takes the function that was called, and its arguments.
"""

import functools
import operator
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit.torch import internals, nodes
from frit.torch.frontend import bags, interpolation, transformer
from frit.torch.frontend.associative_scan import associative_scan
from frit.torch.frontend.calls import Function, calls_in, intercept, is_on, replace, tensors_of
from frit.torch.frontend.flex_attention import flex_attention
from frit.torch.frontend.writes import FaithfulWrites


def rewrite(module: fx.GraphModule, written: Container[int]) -> None:
    """Takes the storages that the graph writes."""
    for node in calls_in(module):
        if node.target is torch._foreach_addcmul_:
            _restore_lerp(node)
    rules: dict[fx.Node, Function] = {}
    for node in calls_in(module):
        is_graph = isinstance(node.target, internals.HigherOrderOperator)
        may_write = not is_graph and is_on(node.all_input_nodes, written)
        if (rule := _rule_for(node, may_write)) or may_write:
            rules[node] = functools.partial(_while_tracing, rule or _as_called, may_write)
    intercept(module, rules)


def _while_tracing(
    rule: Function, may_write: bool, function: Function, /, *args: Any, **kwargs: Any
) -> Any:
    """If the trace is given up, the graph must still run as it was captured."""
    if not internals.is_tracing():
        return function(*args, **kwargs)
    if not may_write:
        return rule(function, *args, **kwargs)
    with FaithfulWrites(), internals.writing_through_views():  # type: ignore[no-untyped-call]
        return rule(function, *args, **kwargs)


def _as_called(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _is_pytorchs(target: Function | str) -> bool:
    """A custom op, or a function that is allowed in the graph, may have the name of one."""
    home = "torch" if isinstance(target, str) else getattr(target, "__module__", None) or ""
    return home in ("torch", "torch._C._nn", "torch._ops.aten", "torch.nn.functional")


def _rule_for(node: fx.Node, is_on_written_storage: bool) -> Function | None:
    name = nodes.label_of(node)
    operands = tensors_of(node.all_input_nodes)
    if isinstance(node.target, internals.HigherOrderOperator):
        has_own_rules = any(hasattr(x, "__tensor_flatten__") for x in operands)  # As DTensor has.
        return None if has_own_rules else _SPELLED_OUT.get(name)
    if not _is_pytorchs(node.target):
        return None
    if name in ("unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes"):
        return functools.partial(_unsafe_pieces, name.removeprefix("unsafe_"))
    if name == "unfold" and node.op == "call_method" and is_on_written_storage:
        return _unfold
    if name in ("mul", "div") and [user.target for user in node.users] == [internals.fma]:
        return _unrounded
    if name in _FUSED_LAYERS and all(x.is_cpu for x in operands):
        return _FUSED_LAYERS[name]
    return _BY_NAME.get(name)


def _unrounded(combine: Function, *operands: Any) -> Any:
    """Dynamo splits `addcmul_` in two. In 16 bits the product alone may overflow."""
    return combine(*(x.float() if x.dtype in (torch.half, torch.bfloat16) else x for x in operands))


def _restore_lerp(update: fx.Node) -> None:
    """Dynamo spells out a `_foreach_lerp_` by a tensor, with all reads before all writes:

    d = _foreach_sub(ends, starts)
    bases = [where(w.abs() >= 0.5, end, start), ...]       ->     start.lerp_(end, w), ...
    _foreach_addcmul_(bases, ..., d)
    start.copy_(base), ...
    """
    bases: Any = update.args[0]
    for base in bases if isinstance(bases, list) else ():
        if base.target is not torch.where or len(base.args) != 3 or len(base.users) != 2:
            return
        (is_far, end, start), store = base.args, max(base.users)
        if is_far.target is not operator.ge or is_far.args[1] != 0.5:
            return
        if is_far.args[0].target == "abs" and store.target == "copy_" and store.args[0] is start:
            with store.graph.inserting_before(store):
                call = store.graph.call_method("lerp_", (start, end, is_far.args[0].args[0]))
            replace(store, call)


class _Pieces(torch.autograd.Function):
    """Pieces that share a tensor's storage, but that autograd does not take for its views."""

    @staticmethod
    def forward(x: Tensor, sizes: Sequence[int], axis: int) -> tuple[Tensor, ...]:
        return tuple(piece.data for piece in x.split_with_sizes(sizes, axis))

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.axis = inputs[2]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return torch.cat(gradients, context.axis), None, None


def _unsafe_pieces(safe_name: str, split: Function, *args: Any, **kwargs: Any) -> Any:
    """They are traced as copies."""
    named = {"self" if name == "input" else name: value for name, value in kwargs.items()}
    x, axis = (args or [named["self"]])[0], args[2] if len(args) > 2 else named.get("dim", 0)
    if x.is_conj() or x.is_neg():  # Eager's pieces are copies then.
        return split(*args, **kwargs)
    views = getattr(torch.ops.aten, safe_name)(*args, **named)
    if not views or not (x.requires_grad and torch.is_grad_enabled()):
        return views
    return _Pieces.apply(x, [view.shape[axis] for view in views], axis)


def _unfold(_: Function, x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows that lie apart are cut by other views, through which a write can be traced."""
    windows = x.unfold(dimension, size, step)
    if x.ndim == 0 or step < size:
        return windows
    axis = dimension % x.ndim
    count = windows.shape[axis]
    if count * step > x.shape[axis]:  # PyTorch refuses to write through this, if x is a view too.
        return x.as_strided(windows.shape, windows.stride())
    blocks = x.narrow(axis, 0, count * step).unflatten(axis, (count, step))
    blocks = blocks.narrow(axis + 1, 0, size)
    return torch.movedim(blocks, axis + 1, -1)


def _hardshrink(_: Function, input: Tensor, lambd: float = 0.5) -> Tensor:
    """It is traced as a select, which would pass a gradient to NaN."""
    return torch.where(input.abs() > lambd, input, torch.where(input.isnan(), input.detach(), 0))


def _margins(loss: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The loss of one sample is traced as having an axis."""
    result = loss(input, *args, **kwargs)
    return result.reshape(()) if input.ndim < 2 else result


def _keeping_channels_last(move: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """It is traced as giving a contiguous result, as a GPU's `roll` does."""
    result = move(input, *args, **kwargs)
    layout = internals.suggest_memory_format(input)
    return result.contiguous(memory_format=layout) if input.is_cpu else result


def _batch_norm(normalize: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """It is traced as keeping any order of the axes. Eager on a CPU has only the usual two."""
    if input.is_contiguous():
        return normalize(input, *args, **kwargs)
    return _keeping_channels_last(normalize, input, *args, **kwargs)


def _roll(roll: Function, input: Tensor, shifts: Any, dims: Any = ()) -> Any:
    """Eager joins two pieces of each axis, and keeps the layout unless one is empty."""
    steps, axes = (each if isinstance(each, Sequence) else [each] for each in (shifts, dims))
    if not axes or not input.ndim or statically_known_true(input.numel() == 0):
        return roll(input, shifts, dims)
    if any(
        statically_known_true(n % input.shape[a] == 0) for n, a in zip(steps, axes, strict=True)
    ):
        return roll(input, shifts, dims).contiguous()
    return _keeping_channels_last(roll, input, shifts, dims)


def _log_sigmoid(log_sigmoid: Function, input: Tensor) -> Any:
    return log_sigmoid(input.contiguous() if input.is_cpu else input)


def _assert_with_message(check: Function, condition: Tensor, *args: Any, **kwargs: Any) -> Any:
    """One with no message is traced as having no effect."""
    return check(condition, *(args if args or kwargs else ["an assertion has failed"]), **kwargs)


_BY_NAME: dict[str, Function] = {
    "_assert_async": _assert_with_message,
    "batch_norm": _batch_norm,
    "channel_shuffle": _keeping_channels_last,
    "embedding_bag": bags.embedding_bag,
    "hardshrink": _hardshrink,
    "interpolate": interpolation.interpolate,
    "log_sigmoid": _log_sigmoid,
    "multilabel_margin_loss": _margins,
    "roll": _roll,
    "upsample": interpolation.interpolate,
    "upsample_bilinear": interpolation.upsample_bilinear,
}

#: On a GPU these stay PyTorch's, which calls its fused attention.
_FUSED_LAYERS: dict[str, Function] = {
    "_native_multi_head_attention": transformer.multi_head_attention,
    "_transformer_encoder_layer_fwd": transformer.encoder_layer,
}

#: Higher-order ops, whose functions are traced into the graph that calls them.
_SPELLED_OUT: dict[str, Function] = {
    "associative_scan": associative_scan,
    "flex_attention": flex_attention,
}

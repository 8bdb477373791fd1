"""Holds the tracing of writes to what eager does.

Tracing makes a write pure. It computes a new value in place of the old one, and undoes each view
that leads to it, to get a new value for the base:

    x.t()[1].add_(y)     ->     x = select_scatter(x.t(), x.t()[1] + y, 0, 1).t()

That is wrong where a view cannot be undone, where the new value has other strides than the old one,
and where one op writes what it reads later.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from frit.torch import internals, nodes
from frit.torch.frontend.calls import calls_in, tensors_of

aten = torch.ops.aten

#: They are undone by their gradients: one sums the changes, and one zeroes what no window holds.
_UNDONE_WRONGLY = ("expand", "unfold")


class UntraceableError(Exception):
    """The trace would not do what eager does. The reason is kept apart, as FX adds to a message."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def written_storages(module: fx.GraphModule) -> set[int]:
    """For Dynamo's graph. Versions miss some writes, and schemas miss Python's operators."""
    calls = list(calls_in(module))
    seen = [each for node in calls for each in (node, *node.all_input_nodes)]
    declared: list[fx.Node] = []
    for node in calls:
        if (op := _op_behind(node)) is not None:
            fx.map_arg(_written(op, node.args, node.kwargs), declared.append)
    written = [*filter(internals.is_written, tensors_of(seen)), *tensors_of(declared)]
    return set(map(internals.storage_id, written))


def _op_behind(node: fx.Node) -> Any:
    """One of its overloads, which agree on what they write unless some have an `out`."""
    if isinstance(node.target, internals.OpOverload):
        return node.target
    is_packet = isinstance(node.target, internals.OpOverloadPacket)
    packet: Any = node.target if is_packet else getattr(aten, nodes.label_of(node), None)
    if not isinstance(packet, internals.OpOverloadPacket):
        return None
    ops = [getattr(packet, name) for name in packet.overloads()]
    return ops[0] if all(internals.schema_of(op).is_mutable for op in ops) else None


def _written(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments whose elements it writes."""
    if torch.Tag.inplace_view in op.tags:
        return []
    return [
        args[position] if position < len(args) else kwargs.get(parameter.name)
        for position, parameter in enumerate(internals.schema_of(op).arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]


class FaithfulWrites(internals.TorchDispatchMode):
    """Sees each ATen op after autograd has, and before it is made pure."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is aten.expand.default and _repeats_nothing(*args[:2]):
            return aten.view.default(args[0], _expanded_shape(*args[:2]))
        written = _written(op, args, kwargs) if isinstance(op, internals.OpOverload) else []
        targets = _tensors_in(written)
        if not targets or not all(map(internals.is_functional, targets)):
            return op(*args, **kwargs)
        for view in (each for x in targets for each in internals.views_behind(x)):
            if view in _UNDONE_WRONGLY:
                raise UntraceableError(f"it writes through a view that `{view}` has made")
        if op.namespace != "aten":
            return op(*args, **kwargs)
        if args and args[0] is written[0] and isinstance(args[0], list):
            return _update_lists(op, args, kwargs)
        if len(targets) == len(internals.schema_of(op).returns) == 1:
            return _write_keeping_strides(op, targets[0], args, kwargs)
        return op(*args, **kwargs)


def _tensors_in(values: Sequence[Any]) -> list[Tensor]:
    flat = (x for each in values for x in (each if isinstance(each, list) else [each]))
    return [x for x in flat if isinstance(x, Tensor)]


def _expanded_shape(x: Tensor, sizes: Sequence[int]) -> list[int]:
    return [
        x.shape[axis] if isinstance(size, int) and size == -1 else size
        for axis, size in enumerate(sizes, -len(sizes))
    ]


def _repeats_nothing(x: Tensor, sizes: Sequence[int]) -> bool:
    padded = [1] * (len(sizes) - x.ndim) + list(x.shape)
    return internals.is_functional(x) and _same(padded, _expanded_shape(x, sizes))


def _same(a: Sequence[int], b: Sequence[int]) -> bool:
    """Unlike `==`, it adds no guard."""
    return statically_known_true(sym_eq(list(a), list(b)))


def _same_strides(shape: Sequence[int], a: Sequence[int], b: Sequence[int]) -> bool:
    axes = zip(shape, a, b, strict=True)
    return all(_same([size], [1]) or _same([x], [y]) for size, x, y in axes)


def _write_keeping_strides(op: Any, x: Tensor, args: Any, kwargs: Any) -> Any:
    """Tries the op on a copy, which is dead code if the strides stay. Only `copy_` keeps any."""
    rows = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    is_usual = bool(args) and args[0] is x and _same_strides(x.shape, x.stride(), rows)
    if is_usual or op is aten.copy_.default or _same([x.numel()], [0]):
        return op(*args, **kwargs)
    trial = aten.copy.default(x, x)
    trial_args, trial_kwargs = fx.node.map_aggregate(
        (args, kwargs), lambda each: trial if each is x else each
    )
    op(*trial_args, **trial_kwargs)
    found = internals.traced_value(trial)
    if not _same(found.shape, x.shape) or _same_strides(x.shape, found.stride(), x.stride()):
        return op(*args, **kwargs)
    return aten.copy_.default(x, trial)


def _update_lists(op: Any, args: Any, kwargs: Any) -> Any:
    """It is traced as if it read all its operands before it wrote any."""
    operands = [*args, *kwargs.values()]
    if torch.is_grad_enabled() and any(x.requires_grad for x in _tensors_in(operands)):
        # No version changes, so the other views of what it writes keep their old history.
        raise UntraceableError("it updates a list of tensors in place, and needs the gradient")
    lists = [each for each in operands if isinstance(each, list) and each]
    shared = [each for each in operands if isinstance(each, Tensor)]
    written: set[int] = set()
    for row in zip(*lists, strict=False):
        if written & set(map(internals.storage_id, _tensors_in([*row, *shared]))):
            break
        written.add(internals.storage_id(row[0]))
    else:
        return op(*args, **kwargs)

    names = [parameter.name for parameter in internals.schema_of(op).arguments]
    named = dict(zip(names, args, strict=False)) | kwargs
    cut = [name for name, value in named.items() if isinstance(value, list) or name == "scalars"]
    for index in range(len(args[0])):
        op(**named | {name: named[name][index : index + 1] for name in cut})
    return None

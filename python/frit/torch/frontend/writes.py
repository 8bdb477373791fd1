"""Holds the tracing of writes to what eager does.

Tracing makes a write pure. It computes a new value in place of the old one, and undoes each view
that leads to it, to get a new value for the base:

    x.t()[1].add_(y)     ->     x = select_scatter(x.t(), x.t()[1] + y, 0, 1).t()

That is wrong where a view cannot be undone, where the new value has other strides than the old one,
and where one op writes what it reads later.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from frit.torch import internals, nodes
from frit.torch.frontend.calls import calls_in, overlaps_itself, tensors_of

aten = torch.ops.aten

#: They are undone by their gradients: one sums the changes, and one zeroes what no window holds.
_UNDONE_WRONGLY = ("expand", "unfold")


class UntraceableError(Exception):
    """The trace would not do what eager does. The reason is kept apart, as FX adds to a message."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def written_storages(module: fx.GraphModule) -> set[int]:
    """Those that Dynamo's graph may write."""
    return {internals.storage_id(x) for node in calls_in(module) for x in _targets_of(node)}


def _targets_of(node: fx.Node) -> list[Tensor]:
    is_op = isinstance(node.target, (internals.OpOverload, internals.OpOverloadPacket))
    if op := _writing_op(node.target if is_op else nodes.label_of(node)):
        declared: list[fx.Node] = []
        fx.map_arg(_written(op, node.args, node.kwargs), declared.append)
        return tensors_of(declared)
    # No schema tells of `+=`, `out=` or `inplace=`. They return what they write, or nothing.
    value = node.meta.get("example_value")
    results = value if isinstance(value, (list, tuple)) else [value]
    return [
        x
        for x in tensors_of(node.all_input_nodes)
        if internals.has_new_version(x) and (value is None or any(x is each for each in results))
    ]


@functools.lru_cache(maxsize=1024)
def _writing_op(target: Any) -> Any:
    """An overload of the op, or of ATen's op of that name. None unless they all write."""
    op: Any = getattr(aten, target, None) if isinstance(target, str) else target
    is_packet = isinstance(op, internals.OpOverloadPacket)
    ops = [getattr(op, name) for name in op.overloads()] if is_packet else [op]
    writes = (
        isinstance(x, internals.OpOverload) and internals.schema_of(x).is_mutable for x in ops
    )
    return ops[0] if all(writes) else None


def _written(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments whose elements it writes."""
    if torch.Tag.inplace_view in op.tags:
        return []
    return [
        args[position] if position < len(args) else kwargs.get(parameter.name)
        for position, parameter in enumerate(internals.schema_of(op).arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]


def check_written_input(x: Tensor) -> None:
    """Its new value has an element of its own for each position. Takes a real or a traced one."""
    if overlaps_itself(x):
        raise UntraceableError("it writes to an input whose elements share memory")


class FaithfulWrites(internals.TorchDispatchMode):
    """Sees each ATen op after autograd has, and before it is made pure."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is aten.expand.default and _repeats_nothing(*args[:2]):
            return aten.view.default(args[0], _expanded_shape(*args[:2]))
        if op is aten.as_strided.default and _has_two_origins(*args, **kwargs):
            raise UntraceableError("it addresses a written storage, whose offsets a trace loses")
        written = _written(op, args, kwargs) if isinstance(op, internals.OpOverload) else []
        targets = _tensors_in(written)
        if not targets or not all(map(internals.is_functional, targets)):
            return op(*args, **kwargs)
        for view in (each for x in targets for each in internals.views_behind(x)):
            if view in _UNDONE_WRONGLY:
                raise UntraceableError(f"it writes through a view that `{view}` has made")
        if op.namespace != "aten":
            _check_apart(targets, _tensors_in([*args, *kwargs.values()]))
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


def _has_two_origins(x: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> bool:
    """An offset counts from the start of the storage, but a new value begins there itself."""
    return storage_offset is not None and not statically_known_true(x.storage_offset() == 0)


def _check_apart(targets: Sequence[Tensor], operands: Sequence[Tensor]) -> None:
    """A custom op is given a copy of each tensor that it writes."""
    for a, b in itertools.combinations(operands, 2):
        if (
            any(x is a or x is b for x in targets)
            and internals.storage_id(a) == internals.storage_id(b)
            and internals.may_share_elements(a, b, symbolic=True)
        ):
            raise UntraceableError("a custom op writes memory that two of its operands share")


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
    if is_usual or op is aten.copy_.default or statically_known_true(x.numel() == 0):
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

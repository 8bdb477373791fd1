"""What kind of thing a node of an ATen graph is."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from frit.torch.internals import OpOverload, schema_of

#: Their schemas hide from autograd that they are views.
UNDECLARED_VIEWS = (
    torch.ops.aten._unsafe_view.default,
    torch.ops.aten.unsafe_split.Tensor,
    torch.ops.aten.unsafe_split_with_sizes.default,
)
#: The namespaces of torch.distributed's ops.
_DISTRIBUTED = ("c10d", "_c10d_functional", "_dtensor", "fsdp", "symm_mem")


def first_operand(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def map_arguments(node: fx.Node, convert: Callable[[fx.Node], Any]) -> Any:
    """Its args and kwargs, with each node among them converted."""
    return fx.map_arg((node.args, node.kwargs), convert)


def map_operands(node: fx.Node, convert: Callable[[fx.Node], Any]) -> Any:
    """The same, with None for a tensor that only lends its shape or dtype, as to `zeros_like`."""
    label = label_of(node)
    if isinstance(node.target, OpOverload) and (
        label.endswith("_like") or label.startswith("new_") or label == "copy"
    ):
        return fx.map_arg(((None, *node.args[1:]), node.kwargs), convert)
    return map_arguments(node, convert)


def is_getitem(node: fx.Node) -> bool:
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    """Whether the result shares the storage of the first operand."""
    if is_getitem(node):
        return is_view(first_operand(node))
    target = node.target
    return isinstance(target, OpOverload) and (target.is_view or target in UNDECLARED_VIEWS)


def root_of(node: fx.Node) -> fx.Node:
    """The node that owns the storage."""
    while is_view(node):
        node = first_operand(node)
    return node


def is_store(node: fx.Node) -> bool:
    """Whether it is how a functional graph gives an input its new value."""
    return node.target is torch.ops.aten.copy_.default and first_operand(node).op == "placeholder"


def mark_frozen(node: fx.Node) -> None:
    node.meta["frit_frozen"] = True


def is_frozen(node: fx.Node) -> bool:
    """Whether it is an input that holds the same values in every call."""
    return "frit_frozen" in node.meta


def mark_unwaited(node: fx.Node) -> None:
    node.meta["frit_unwaited"] = True


def is_unwaited(node: fx.Node) -> bool:
    """Whether it was compiled with mode="reduce-overhead"."""
    return "frit_unwaited" in node.meta


def mark_opaque(node: fx.Node) -> None:
    node.meta["frit_opaque"] = True


def is_opaque(node: fx.Node) -> bool:
    """Whether its value only looks like the tensor that was traced, as a batch of them does."""
    return "frit_opaque" in node.meta


def is_copy(node: fx.Node) -> bool:
    """Whether it is one of the ops that move data between devices."""
    return node.target in (torch.ops.aten._to_copy.default, torch.ops.aten.copy.default)


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and schema_of(node.target).is_mutable


def op_of(node: fx.Node) -> Any:
    """Looks through the higher-order ops that wrap one op, to save state or to order effects."""
    candidates = [node.target, *node.args[:2]]
    return next((each for each in candidates if isinstance(each, OpOverload)), node.target)


def is_random(node: fx.Node) -> bool:
    op = op_of(node)
    return isinstance(op, OpOverload) and torch.Tag.nondeterministic_seeded in op.tags


def is_collective(node: fx.Node) -> bool:
    """Or the wait for one, or a copy to or from its buffer."""
    return getattr(op_of(node), "namespace", None) in _DISTRIBUTED


def name_of(node: fx.Node) -> str:
    """Such as "aten.add.Tensor"."""
    op = op_of(node)
    return str(op if isinstance(op, OpOverload) else getattr(op, "__name__", op))


def label_of(node: fx.Node) -> str:
    """Such as "add". It also serves for the calls of Dynamo's graph."""
    op = op_of(node)
    return op.overloadpacket.__name__ if isinstance(op, OpOverload) else name_of(node)

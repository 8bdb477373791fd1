"""What kind of thing a node of an ATen graph is."""

import operator
from typing import Any

import torch
from torch import fx

from frit.internals import OpOverload, schema_of


def first_operand(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def is_getitem(node: fx.Node) -> bool:
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    """Whether the result shares the storage of the first operand."""
    if is_getitem(node):
        return is_view(first_operand(node))
    return isinstance(node.target, OpOverload) and node.target.is_view


def root_of(node: fx.Node) -> fx.Node:
    """The node that owns the storage."""
    while is_view(node):
        node = first_operand(node)
    return node


def is_store(node: fx.Node) -> bool:
    """Whether it is how a functional graph gives an input its new value."""
    return node.target is torch.ops.aten.copy_.default and first_operand(node).op == "placeholder"


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and schema_of(node.target).is_mutable


def is_random(node: fx.Node) -> bool:
    """Also true of the ops that wrap a random op to save or restore the generator's state."""
    ops: list[Any] = [node.target, *node.args[:2]]
    return any(
        isinstance(op, OpOverload) and torch.Tag.nondeterministic_seeded in op.tags for op in ops
    )


def name_of(node: fx.Node) -> str:
    """Such as "aten.add.Tensor"."""
    if isinstance(node.target, OpOverload):
        return str(node.target)
    return str(getattr(node.target, "__name__", node.target))

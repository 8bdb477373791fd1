"""Tells the partitioner not to save the scores of an attention that is spelled out."""

import math

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from frit import _native as native
from frit.torch import nodes
from frit.torch.registry import aten, has_lowering
from frit.torch.runtime import devices
from frit.torch.shapes.meta import frit_dtype

_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.baddbmm.default)
_MAXIMA = (aten._softmax.default, aten._safe_softmax.default, aten.amax.default)


def recompute_huge_scores(joint: fx.Graph) -> None:
    for product in filter(_makes_huge_value, joint.nodes):
        region = _region_from(product)
        if any(node.target in _MAXIMA for node in region):
            for node in region:
                node.meta.setdefault("recompute", CheckpointPolicy.PREFER_RECOMPUTE)


def _elements(node: fx.Node) -> int:
    """It is 0 unless the node is one tensor of a static size."""
    value = node.meta.get("val")
    is_static = isinstance(value, torch.Tensor) and all(isinstance(n, int) for n in value.shape)
    return math.prod(node.meta["val"].shape) if is_static else 0


def _makes_huge_value(node: fx.Node) -> bool:
    if node.target not in _PRODUCTS or devices.of(node) != devices.CPU:
        return False
    value, right = node.meta["val"], node.args[-1]
    assert isinstance(right, fx.Node)
    if not (value.dtype in (torch.float32, torch.float64) and _elements(node) and _elements(right)):
        return False
    k = right.meta["val"].shape[-2]
    return native.should_recompute_scores(value.shape, k, frit_dtype(value.dtype))


def _region_from(product: fx.Node) -> set[fx.Node]:
    """A maximum is among them, since its gradient looks for the scores that equal it."""
    region, waiting = {product}, [product]
    while waiting:
        for user in waiting.pop().users.keys() - region:
            is_cheap = user.target not in _PRODUCTS and not nodes.is_random(user)
            if user.target is aten.amax.default:
                region.add(user)
            elif is_cheap and has_lowering(user.target) and _elements(user) >= _elements(product):
                region.add(user)
                waiting.append(user)
    return region

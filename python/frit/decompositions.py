"""The ops that PyTorch rewrites into simpler ones before frit sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from frit import lowerings
from frit.internals import core_decompositions, get_decompositions
from frit.registry import aten, has_lowering

# PyTorch has rules for these too, which its table for core ATen leaves out.
_BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward dist
    grid_sampler_2d narrow_copy tril_indices triu_indices upsample_bicubic2d upsample_bilinear2d
    upsample_trilinear3d
"""

_UNSOUND = [
    # Its rule returns the attention weights where the backward op expects their logsumexp.
    aten._scaled_dot_product_flash_attention_for_cpu.default,
]

_SCATTERS = [aten.slice_scatter.default, aten.select_scatter.default, aten.diagonal_scatter.default]


def _scatter_into_copy(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Torch 2.11 traces a scatter into an expanded tensor as expanded, which no result can be."""
    if not any(isinstance(stride, int) and stride == 0 for stride in x.stride()):
        return NotImplemented
    return op(x.clone(memory_format=torch.contiguous_format), *args, **kwargs)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """A lowering comes before a rule: it traces faster, and keeps eager's checks and strides."""
    lowerings.load()
    rules = core_decompositions()
    rules |= get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    rules = {op: rule for op, rule in rules.items() if not has_lowering(op) and op not in _UNSOUND}
    return rules | {op: functools.partial(_scatter_into_copy, op) for op in _SCATTERS}

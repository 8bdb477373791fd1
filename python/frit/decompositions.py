"""The ops that PyTorch rewrites into simpler ones before frit sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

from frit import lowerings
from frit.internals import core_decompositions, get_decompositions
from frit.registry import aten, has_lowering

# PyTorch has rules for these too, which its table for core ATen leaves out.
_BEYOND_CORE = """
    dist grid_sampler_2d narrow_copy tril_indices triu_indices
    upsample_bicubic2d upsample_bilinear2d upsample_trilinear3d
"""

_UNSOUND = [
    # Its rule returns the attention weights where the backward op expects their logsumexp.
    aten._scaled_dot_product_flash_attention_for_cpu.default,
]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """A lowering comes before a rule: it traces faster, and keeps eager's checks and strides."""
    lowerings.load()
    rules = core_decompositions()
    rules |= get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    return {op: rule for op, rule in rules.items() if not has_lowering(op) and op not in _UNSOUND}

"""The ops that PyTorch rewrites into simpler ones before frit sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import core_aten_decompositions

from frit.registry import aten, has_lowering


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {op: rule for op, rule in core_aten_decompositions().items() if not has_lowering(op)}
    # Its decomposition returns the attention weights where the backward op expects a logsumexp.
    table.pop(aten._scaled_dot_product_flash_attention_for_cpu.default, None)
    return table

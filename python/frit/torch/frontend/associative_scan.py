"""`associative_scan` along the first axis, as rounds of its pointwise function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from frit.torch.internals import generic_associative_scan


def associative_scan(
    _: Callable[..., Any],
    combine: Callable[..., Sequence[Tensor]],
    leaves: Sequence[Tensor],
    operands: Sequence[Any],
) -> tuple[Tensor, ...]:
    length = leaves[0].shape[0]
    if isinstance(length, int):
        return tuple(generic_associative_scan(combine, leaves, 0, operands))
    # Eager's rounds halve the length, and would be traced again for each one. These double the span
    # that an element covers, and serve all lengths between two powers of two.
    span = 1
    while span < length:
        joined = combine(*(x[:-span] for x in leaves), *(x[span:] for x in leaves), *operands)
        leaves = [torch.cat([x[:span], rest]) for x, rest in zip(leaves, joined, strict=True)]
        span *= 2
    return tuple(leaves)

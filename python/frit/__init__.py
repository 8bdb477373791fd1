"""frit's backend for PyTorch: `torch.compile(model, backend="frit")`.

Importing this module does not import torch, and the backend works without importing it.
"""

import dataclasses

from frit import _native, fallback
from frit._native import BadIndexError, Error, InternalError, release_cached_memory
from frit.fallback import FallbackError, FallbackWarning

__all__ = [
    "BadIndexError",
    "Error",
    "FallbackError",
    "FallbackWarning",
    "InternalError",
    "Stats",
    "release_cached_memory",
    "stats",
]


@dataclasses.dataclass(frozen=True)
class Stats:
    """Counters for the whole process."""

    kernels_compiled: int
    kernels_launched: int
    #: Time spent scheduling graphs and compiling kernels.
    compile_seconds: float
    #: The arena of the program that ran last, and the least that any placement could have needed.
    arena_bytes: int
    arena_lower_bound: int
    #: How many ops of the graphs compiled so far were left to PyTorch.
    fallback_ops: int


def stats() -> Stats:
    counters = _native.stats()
    return Stats(
        kernels_compiled=counters.kernels_compiled,
        kernels_launched=counters.kernels_launched,
        compile_seconds=counters.compile_seconds,
        arena_bytes=counters.arena_bytes,
        arena_lower_bound=counters.arena_lower_bound,
        fallback_ops=fallback.count(),
    )

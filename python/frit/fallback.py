"""The record of the ops that frit leaves to PyTorch."""

import dataclasses
import os
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from frit._native import Error, show_fallback_time, shows_times

WHOLE_GRAPH = "a whole graph"


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, between frit's kernels."""


class FallbackError(Error):
    """An op would run in PyTorch, and FRIT_FALLBACK=0 forbids that."""


@dataclasses.dataclass(frozen=True)
class Fallback:
    op: str
    reason: str
    source: str
    #: frit could run it, but more slowly.
    is_chosen: bool = False

    @property
    def kind(self) -> str:
        return self.reason if self.op == WHOLE_GRAPH else self.op

    def __str__(self) -> str:
        return f"{self.op} ({self.source}): {self.reason}"


_lock = threading.Lock()
_warned: set[str] = set()
_count = 0


def count() -> int:
    return _count


def is_allowed() -> bool:
    setting = os.environ.get("FRIT_FALLBACK") or "1"
    if setting not in ("0", "1"):
        raise Error(f"frit: FRIT_FALLBACK must be 0 or 1, not {setting!r}")
    return setting == "1"


def check_allowed(fallback: Fallback) -> None:
    if not is_allowed():
        raise FallbackError(
            f"frit: cannot compile {fallback}. Unset FRIT_FALLBACK to run it in PyTorch."
        ) from None


def timed(fallback: Fallback, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, unless FRIT_DEBUG asks for `time`."""
    if not shows_times():
        return function

    def run(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **kwargs)
        show_fallback_time(fallback.op, fallback.source, time.perf_counter() - start)
        return result

    return run


def record(fallbacks: Sequence[Fallback]) -> None:
    """Counts them all, and warns of each op the first time that the process meets it."""
    global _count
    with _lock:
        _count += len(fallbacks)
        lacks = [each for each in reversed(fallbacks) if not each.is_chosen]
        new = {each.kind: each for each in lacks if each.kind not in _warned}
        _warned.update(new)
    for fallback in new.values():
        warnings.warn(f"frit: PyTorch will run {fallback}", FallbackWarning, stacklevel=1)

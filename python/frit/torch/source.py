"""Finds the line of the user's program that a node came from."""

import functools
import re
from pathlib import Path

import torch
from torch import fx

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = str(Path(torch.__file__).parent) + "/"


def source_of(node: fx.Node) -> str:
    """Such as "model.py:12". A model made only of PyTorch's own modules has no such line."""
    if line := _innermost_frame(node.meta.get("stack_trace") or ""):
        return line
    modules = list(node.meta.get("nn_module_stack", {}).values())
    return f"module {modules[-1][0]}" if modules else "unknown line"


@functools.lru_cache(maxsize=1024)
def _innermost_frame(trace: str) -> str | None:
    frames = _FRAME.findall(trace)
    if not frames:
        return None
    path, line = ([frame for frame in frames if not frame[0].startswith(_TORCH)] or frames)[-1]
    return f"{Path(path).name}:{line}"

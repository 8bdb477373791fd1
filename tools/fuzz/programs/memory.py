"""The peak memory of a program's second call, as the operating system counts it."""

import ctypes
import gc
import re
from pathlib import Path

import torch

import frit
from fuzz.programs.program import Compiler, Program, Run


def _megabytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def peak_megabytes(program: Program, compiler: Compiler | None = None) -> int:
    """Above what the process holds at rest, once all is compiled."""
    run = Run(program, torch.float32, compiler)
    if program.changes:
        run.call()
        run.change()
    run.call()
    gc.collect()
    frit.release_cached_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    at_rest = _megabytes("VmRSS")
    run.call()
    return _megabytes("VmHWM") - at_rest

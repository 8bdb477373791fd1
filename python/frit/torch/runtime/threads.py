"""Runs kernels on PyTorch's OpenMP threads, which a second pool would compete with."""

import ctypes
import functools
import os
from pathlib import Path

import torch

from frit import _native

_ENTRY_POINTS = ("GOMP_parallel", "omp_get_num_threads", "omp_get_thread_num")


def follow_torch() -> None:
    """Comes before each compile. Dynamo compiles again when the thread count changes."""
    _share_pool()
    _native.set_num_threads(torch.get_num_threads())


@functools.cache
def _share_pool() -> None:
    """Looks where the loader did for torch: in the global scope, and then in its dependencies."""
    if not torch.backends.openmp.is_available():
        return
    for path in (None, str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so")):
        try:
            library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
            functions = [library[name] for name in _ENTRY_POINTS]
        except (OSError, AttributeError):
            continue
        _native.use_openmp(*(ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions))
        return

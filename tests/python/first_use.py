"""Run in a process of its own by test_backend.py."""

import importlib
import sys
import threading
from pathlib import Path

import frit

assert "torch" not in sys.modules
torch = importlib.import_module("torch")


def function(x: torch.Tensor) -> torch.Tensor:
    return x.sin() * 2


def thread_ids() -> set[str]:
    """Leaves out Python's threads, since Dynamo starts one."""
    pythons = {str(each.native_id) for each in threading.enumerate()}
    return {each.name for each in Path("/proc/self/task").iterdir()} - pythons


x = torch.randn(1000, 1000)
compiled = torch.compile(function, backend="frit")
for threads in (3, 1):
    torch.set_num_threads(threads)
    expected = function(x)
    eagers_threads = thread_ids()
    torch.testing.assert_close(compiled(x), expected)
    assert thread_ids() <= eagers_threads
assert frit.stats().kernels_launched == 2

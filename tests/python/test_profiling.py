"""torch.profiler, and the totals of FRIT_DEBUG=time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

import frit
from support import compile_whole

pytestmark = pytest.mark.cpu_only

MODEL = """\
import torch

@torch.compile(backend="frit", dynamic=True)
def f(x):
    y = x @ x.t()
    return torch.linalg.eigvalsh(y).exp()

for rows in (8, 9, 10):
    f(torch.rand(rows, 32))
"""


def test_the_profiler_sees_each_kernel_of_both_passes() -> None:
    def loss(x: Tensor, w: Tensor) -> Tensor:
        return (x @ w).tanh().sum()

    compiled = compile_whole(loss)
    x, w = torch.rand(64, 32), torch.rand(32, 16, requires_grad=True)
    compiled(x, w).backward()
    expected, w.grad = w.grad, None
    before = frit.stats()
    with profile(activities=[ProfilerActivity.CPU]) as recorded:
        compiled(x, w).backward()
    after = frit.stats()

    events = [event for event in recorded.events() if event.name.startswith("frit::")]
    assert len(events) == after.kernels_launched - before.kernels_launched >= 2
    assert all(event.cpu_time_total > 0 and not event.cpu_children for event in events)
    line = loss.__code__.co_firstlineno + 1
    assert re.fullmatch(rf"frit::.*contract.* \(test_profiling.py:{line}\)", events[0].name)
    assert after.kernels_compiled == before.kernels_compiled
    assert torch.equal(w.grad, expected)


@pytest.mark.usefixtures("fallbacks_allowed")
def test_the_totals_count_kernels_and_fallbacks_by_line(tmp_path: Path) -> None:
    (tmp_path / "model.py").write_text(MODEL)
    settings = {"PYTHONPATH": str(Path(frit.__file__).parent.parent), "FRIT_DEBUG": "time"}
    command = [sys.executable, tmp_path / "model.py"]
    printed = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=True
    ).stderr
    assert re.search(r" 3 +0 +model.py:5 +\S*contract", printed), printed
    assert re.search(r" 3 +3 +model.py:6 ", printed), printed
    assert re.search(r"total: [\d.]+ ms in 6 kernels, [\d.]+ ms in 3 fallbacks\n$", printed)

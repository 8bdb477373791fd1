"""Options, autocast and threads."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn

import frit
from support import check, check_call, compile_whole, leaf


def launches_of(function: Callable[[], object]) -> int:
    before = frit.stats().kernels_launched
    function()
    return frit.stats().kernels_launched - before


def test_forward_and_backward_are_one_kernel_each() -> None:
    compiled = compile_whole(lambda x: (x.cos().cos() * x).tanh())
    x, gradient = leaf(50), torch.randn(50)
    assert launches_of(lambda: compiled(x).backward(gradient)) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"freeze": True}}, "unknown option 'freeze'. The options are: freezing"),
        ({"options": {"freezing": "no"}}, "must be True or False"),
        ({"mode": "fast"}, "unknown mode 'fast'. The modes are: default, reduce-overhead"),
    ],
)
def test_a_bad_setting_is_an_error(settings: dict[str, object], message: str) -> None:
    with pytest.raises(RuntimeError, match=message):
        compile_whole(torch.sin, **settings)(torch.ones(2))


def test_one_of_pytorchs_modes_is_accepted() -> None:
    check_call(compile_whole(torch.sin, mode="max-autotune"), torch.sin, torch.ones(2))


def test_bfloat16_autocast() -> None:
    def function(x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(x.device.type, torch.bfloat16):
            y = nn.functional.linear(x, weight).relu()
            return y, nn.functional.mse_loss(y, x)

    check(function, leaf(8, 16), leaf(16, 16), rtol=2**-7, atol=1e-5)


def _model() -> nn.Module:
    model = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6)).eval()
    model[1].running_var.uniform_(1, 2)
    return model


@torch.no_grad()
def test_every_way_of_changing_a_weight_is_seen() -> None:
    model, x = _model(), torch.randn(3, 6)
    compiled = compile_whole(model)
    changes = [
        lambda: model[0].weight.add_(1),
        lambda: model[0].weight.data.mul_(2),
        lambda: model[1].running_var.untyped_storage().fill_(64),
        lambda: setattr(model[0].bias, "data", torch.randn(6)),
        lambda: model.load_state_dict(_model().state_dict(), assign=True),
    ]
    for change in changes:
        compiled(x)
        change()
        torch.testing.assert_close(compiled(x), model(x))


def test_threads_may_share_a_compiled_function() -> None:
    def function(x: Tensor) -> Tensor:
        return (x @ x.t()).softmax(-1)

    compiled = compile_whole(function, dynamic=True)
    inputs = [torch.randn(100 + index % 3, 30) / 5 for index in range(12)]
    compiled(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs))
    torch.testing.assert_close(results, [function(x) for x in inputs])


@pytest.mark.cpu_only
def test_other_threads_run_during_a_kernel() -> None:
    compiled = compile_whole(lambda x: (x[:, None] * x).cos().sum(1))
    x, ran = torch.zeros(4000), threading.Event()
    compiled(x)
    go = threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # Only a release of the GIL now lets the other thread in.
    try:
        go.set()
        for _ in range(100):
            if not ran.is_set():
                compiled(x)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.cpu_only
def test_a_new_process_needs_no_compiler_and_runs_on_pytorchs_threads(tmp_path: Path) -> None:
    package_folder = str(Path(frit.__file__).parent.parent)
    settings = {"PATH": "", "PYTHONPATH": package_folder, "FRIT_DEBUG": "time,schedule"}
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("first_use.py")],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    timings = [line for line in finished.stderr.splitlines() if "GB/s" in line]
    assert ["3 threads" in timings[0], "1 threads" in timings[1]] == [True, True]
    assert "first_use.py:" in finished.stderr


def test_an_assertion_on_a_tensor_needs_no_fallback() -> None:
    compiled = compile_whole(lambda x: torch.nn.functional.one_hot(x - 1, 3) * 2)
    assert compiled(torch.tensor([3, 1])).tolist() == [[0, 0, 2], [2, 0, 0]]
    with pytest.raises(RuntimeError, match="(?i)class values"):
        compiled(torch.tensor([4, 1]))

"""tools/gpu: the check of kernels with the real NVRTC, and how the bundle survives bad tests."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from frit import _native
from gpu import check_kernels, pack, report, side_by_side
from gpu.cases import CASES
from gpu.ctest import cuda_tests
from gpu.progress import Progress
from gpu.ptx import Nvrtc, NvrtcMissingError
from gpu.results import EAGER, FRIT, INDUCTOR, TUNED, Measurement, Results, Status
from gpu.suites import Pytest, list_tests, run_tests

BUILD = Path(_native.__file__).parents[2]

SCALAR = 'extern "C" __global__ void f(float* x) { x[threadIdx.x] += 1; }'
#: A block of 1024 threads has 64 registers for each.
SPILLING = """extern "C" __global__ void __launch_bounds__(1024) f(volatile float* x) {
  float held[96];
  _Pragma("unroll") for (int i = 0; i < 96; ++i) held[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 96; ++i) x[i] = held[95 - i];
}"""

TROUBLED_TESTS = """
import os, time, pytest
def test_passes(): pass
def test_fails(): assert 1 + 1 == 3
def test_crashes(): os._exit(7)
@pytest.mark.parametrize("words", ["a b"])
def test_skips(words): pytest.skip("no reason to run")
def test_hangs(): time.sleep(1000)
def test_comes_last(): pass
"""


@pytest.fixture
def nvrtc(tmp_path: Path) -> Nvrtc:
    if not (BUILD / "bin/frit_nvrtc").exists():
        pytest.skip("frit was not built with its tests")
    try:
        return Nvrtc(BUILD / "bin/frit_nvrtc", tmp_path)
    except NvrtcMissingError as error:
        pytest.skip(str(error))


def test_nvrtc_compiles_workloads_with_vectors_and_no_spills(
    nvrtc: Nvrtc, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    arguments = [str(BUILD), "--only=residual_layer_norm|soft_capped", "--architecture=80"]
    monkeypatch.setattr(sys, "argv", ["check_kernels", *arguments])
    code, table = check_kernels.main(), capsys.readouterr().out
    assert code == 0, table
    assert re.search(r"residual_layer_norm.bfloat16 +sm_80 +1 +\d+ +0 +128 +128", table), table


def test_the_suites_are_those_that_ctest_runs_on_the_simulator() -> None:
    if not (BUILD / "bin/cuda_test").exists():
        pytest.skip("frit was not built with its tests")
    programs = {suite.name: suite.program.name for suite in cuda_tests(BUILD)}
    assert programs == {"cuda": "cuda_test", "cuda.api": "api_test", "cuda.fuzz": "fuzz_test"}


def test_the_bundle_holds_all_that_its_python_tests_import(tmp_path: Path) -> None:
    for name in pack.SOURCES:
        pack.copy(pack.SOURCE / name, tmp_path / name)
    required = re.findall(r"^\w+", (tmp_path / "tests/python/requirements.txt").read_text(), re.M)
    lacking = set(required) - {"numpy", "pytest", "torch", "torchvision", "transformers"}
    (tmp_path / "conftest.py").write_text(f"import sys; sys.modules |= dict.fromkeys({lacking})")
    listing = subprocess.run(
        Pytest("bundled", ["tests/python"]).listing_command(),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(_native.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert listing.returncode == 0, listing.stdout[-2000:]


def test_each_kind_of_bad_kernel_is_a_fault(nvrtc: Nvrtc) -> None:
    sources = {"scalar": SCALAR, "spilling": SPILLING, "broken": "no C++"}
    compiled = nvrtc.compile(list(sources.values()), 90)
    kernels = {name: compiled[source] for name, source in sources.items()}
    spills, error, *scalar = check_kernels.faults("bias_gelu.float32", kernels)
    assert spills.startswith("spilling spills")
    assert error.startswith("broken: error")
    assert scalar == ["it has no vector loads", "it has no vector stores"]


def test_a_failure_a_crash_and_a_hang_hide_no_other_test(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "test_troubled.py").write_text(TROUBLED_TESTS)
    results = Results(rehearsal=True, is_finished=True)
    progress = Progress(tmp_path, tmp_path, time.time(), results)
    progress.deadline = time.time() + 600
    monkeypatch.setattr("gpu.suites.PATIENCE_SECONDS", 5)
    suite = Pytest(
        "troubled", ["test_troubled.py"], variables={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    run_tests(progress, suite, list_tests(progress, suite, re.compile("")))

    verdicts = {test.partition("::")[2]: each for test, each in results.tests["troubled"].items()}
    assert {test: (each.status, each.detail.strip()[:16]) for test, each in verdicts.items()} == {
        "test_passes": (Status.PASSED, ""),
        "test_fails": (Status.FAILED, "assert (1 + 1) ="),
        "test_crashes": (Status.FAILED, "exit code 7"),
        "test_skips[a b]": (Status.SKIPPED, "no reason to run"),
        "test_hangs": (Status.FAILED, "it hung for 5 s"),
        "test_comes_last": (Status.PASSED, ""),
    }
    text = (tmp_path / "report.md").read_text()
    assert "nothing ran on a GPU" in text
    assert "FAILED in" in text


def test_a_wrong_result_is_reported_and_not_timed(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch, "compile", lambda f, **_: lambda *args: f(*args) * 1.001)
    monkeypatch.setattr(side_by_side, "ROUNDS", 1)
    trial = side_by_side.Comparison(CASES["adam_update"], "float32", rehearsal=True)
    trial.enter(FRIT)
    trial.enter(EAGER)
    trial.time()
    assert "wrong result" in trial.result.failures[FRIT]
    assert list(trial.result.seconds) == [EAGER]
    # It reads four tensors and writes three.
    assert trial.result.least_bytes == 7 * 4 * trial.result.shape[0]
    assert not Results(True, measurements=[trial.result], is_finished=True).passed()


def test_the_report_compares_with_the_faster_inductor_and_the_copy() -> None:
    seconds = {FRIT: 2.0, INDUCTOR: 4.0, TUNED: 3.0, EAGER: 1.0}
    row = Measurement("rotary", "float32", least_bytes=80, copy_rate=50, seconds=seconds)
    text = report.render(Results(False, measurements=[row], is_finished=True))
    assert "| 1.50 | 80% |" in text
    assert "all: 1.50 (aim: 1.2), from 1 of 1 rows" in text
    assert "rehearsal" not in text

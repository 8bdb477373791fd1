"""The tool that times OpInfos: whether its inputs are large, and whether it notices faults."""

import pytest

from conformance.opinfo import growth, results, timing
from conformance.opinfo.cases import CASES, patterns_for
from conformance.opinfo.jobs import all_jobs
from conformance.opinfo.results import Result, Status, Timing
from frit import _native as native

pytestmark = pytest.mark.cpu_only

JOBS = {f"{job.name}-{job.mode}": job for job in all_jobs(timing.MODES)}


@pytest.fixture(autouse=True)
def _sizes_that_do_not_depend_on_the_machine(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(growth, "ENOUGH_SECONDS", float("inf"))
    monkeypatch.setattr(timing, "FREE_SECONDS", {False: 0, True: 0})


def test_indices_cover_the_axis_that_has_grown() -> None:
    (sample,) = growth.grown_samples(JOBS["gather-float32"], 1)
    axis, indices = sample.args
    assert sample.input.numel() > growth.MOST_ELEMENTS / 4
    assert indices.max() == sample.input.shape[axis] - 1


def test_a_size_that_the_op_needs_stays() -> None:
    (sample,) = growth.grown_samples(JOBS["cross-float32"], 1)
    assert 3 in sample.input.shape
    assert sample.input.numel() > growth.MOST_ELEMENTS / 4


def test_every_row_of_cases_is_for_some_op() -> None:
    assert {patterns_for(job) for job in JOBS.values()} == {None, *CASES}


@pytest.mark.parametrize("name", ["sin-float32", "nn.functional.rms_norm-bfloat16_gradient"])
def test_an_op_is_checked_and_timed(name: str, tmp_path) -> None:
    result = timing.time_job(JOBS[name], 1)
    assert result.status == Status.NATIVE, str(result)
    assert len(timing.timed_calls(result)) == len(result.samples) == 1
    results.append(tmp_path / "results.jsonl", result)
    assert results.latest(tmp_path / "results.jsonl") == result


def test_a_wrong_result_is_reported(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(native, "tril", native.triu)
    assert timing.time_job(JOBS["tril-float32"], 1).status == Status.WRONG


def test_each_kind_of_op_is_counted_apart() -> None:
    names = ["transpose", "linalg.inv", "scalar_tensor"]
    outcomes = [timing.time_job(JOBS[f"{name}-float32"], 1) for name in names]
    for eager, within in [(4, 0), (0.9, 0), (0.5, 0.6), (0.5, 0.9)]:
        calls = [Timing("", 9, 1, False), Timing("", eager, 1, False, within)]
        outcomes.append(Result("op", "float32", Status.NATIVE, timings=calls))
    assert timing.figures(outcomes) == {
        "Mode": "float32",
        "Not native": 1,
        "Not sized": 1,
        "Touch no element": 1,
        "Timed": 4,
        "Geometric mean": "0.97",
        "Under 1.0": 3,
        "Under 0.8": 2,
        "Under 0.8 within frit": 1,
    }

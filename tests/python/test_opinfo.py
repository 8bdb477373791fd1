"""A subset of PyTorch's OpInfo samples, and whether the tool that runs them notices faults."""

import os
import signal
from pathlib import Path

import pytest

from conformance.opinfo import errors, results, runner
from conformance.opinfo.check import SAMPLES_PER_GRAPH, check
from conformance.opinfo.jobs import Job, all_jobs
from conformance.opinfo.results import Comparison, Status
from frit import _native as native

pytestmark = pytest.mark.cpu_only

# One or two OpInfos for each family of lowerings, and for the rules that decompose into them.
QUICK = {
    "float32": """
        as_strided_scatter cdist cummax div.floor_rounding kthvalue linspace logcumsumexp
        masked_scatter nn.functional.embedding_bag nn.functional.interpolate.bicubic put roll
        searchsorted topk unfold var_mean
    """,
    "int64": "__getitem__ arange bitwise_left_shift cat clamp index_reduce.mean pow prod remainder",
    "bool": "add any cummin diagonal_scatter index_put max.reduction_with_dim sort where",
    "bfloat16": "add lerp linalg.vector_norm mean nn.functional.elu scatter_add",
    "gradient": """
        amax gather index_copy nn.functional.cross_entropy nn.functional.embedding_bag
        nn.functional.gelu nn.functional.pad.reflect nn.functional.pdist slice_scatter std
    """,
}
JOBS = {f"{job.name}-{job.mode}": job for job in all_jobs(results.MODES)}


@pytest.mark.parametrize("name", [f"{op}-{mode}" for mode in QUICK for op in QUICK[mode].split()])
def test_runs_natively(name: str) -> None:
    result = check(JOBS[name], count=1)
    assert result.status == Status.NATIVE, str(result)


def test_a_wrong_result_is_reported(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(native, "tril", native.triu)
    assert check(JOBS["tril-float32"], count=1).status == Status.WRONG


def test_every_sample_is_judged() -> None:
    job = JOBS["sum-float32"]
    count = len(job.samples(None, first=False))
    assert count > SAMPLES_PER_GRAPH
    assert check(job, count=None).samples == [Comparison.EAGER] * count


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_a_bad_index_that_does_not_raise_is_reported(monkeypatch: pytest.MonkeyPatch) -> None:
    result = check(JOBS["gather-errors"], count=None)
    assert not result.failed
    assert Comparison.RAISES in result.samples
    monkeypatch.setattr(errors, "frit_backend", lambda *_: lambda *inputs: inputs[:1])
    assert check(JOBS["gather-errors"], count=None).status == Status.WRONG


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_fallback_is_reported_by_name() -> None:
    result = check(JOBS["linalg.inv-float32"], count=1)
    assert result.status == Status.FALLBACK
    assert "aten.linalg_inv_ex" in result.detail


def test_a_run_goes_on_after_a_crash(tmp_path: Path) -> None:
    def crash_on_cos(job: Job) -> results.Result:
        if job.name == "cos":
            os.kill(os.getpid(), signal.SIGKILL)
        return results.Result(job.name, job.mode, Status.NATIVE)

    path = tmp_path / "results.jsonl"
    jobs = [JOBS[f"{name}-float32"] for name in ("sin", "cos", "tan")]
    runner.run(jobs, crash_on_cos, path, timeout=60)
    statuses = [result.status for result in results.load(path).values()]
    assert statuses == [Status.NATIVE, Status.CRASH, Status.NATIVE]
    assert runner.unfinished([*jobs, JOBS["exp-float32"]], path, []) == [JOBS["exp-float32"]]
    assert runner.unfinished(jobs, path, [Status.CRASH]) == [jobs[1]]

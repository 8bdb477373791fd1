"""Runs jobs in a child process, so that a crash or a hang costs only the job that caused it."""

import faulthandler
import gc
import logging
import multiprocessing
import signal
import warnings
from collections.abc import Callable, Container
from pathlib import Path

import torch

from conformance.opinfo import results
from conformance.opinfo.jobs import Job
from conformance.opinfo.results import Result, Status

Check = Callable[[Job], Result]

INTERRUPTED = "interrupted"


def prepare_process() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)  # Dynamo logs each op that it cannot trace.
    torch.set_num_threads(1)  # OpenMP's pool does not survive a fork.
    torch._dynamo.config.log_compilation_metrics = False
    gc.freeze()


def unfinished(jobs: list[Job], path: Path, again: Container[Status]) -> list[Job]:
    done = {
        key
        for key, result in results.load(path).items()
        if result.status not in again and result.detail != INTERRUPTED
    }
    return [job for job in jobs if (job.name, job.mode) not in done]


def work(jobs: list[Job], check: Check, path: Path, timeout: int) -> None:
    faulthandler.enable(file=2)
    for job in jobs:
        # If this process dies, the mark stays as the job's last result.
        results.append(path, Result(job.name, job.mode, Status.CRASH, INTERRUPTED))
        signal.alarm(timeout)
        results.append(path, check(job))


def run(jobs: list[Job], check: Check, path: Path, timeout: int) -> None:
    """Appends each job's result to the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("fork")
    while jobs:
        worker = context.Process(target=work, args=(jobs, check, path, timeout))
        worker.start()
        worker.join()
        if worker.exitcode == 0:
            return
        last = results.latest(path)
        timed_out = worker.exitcode == -signal.SIGALRM
        last.detail = "timed out" if timed_out else f"exit code {worker.exitcode}"
        results.append(path, last)
        jobs = jobs[[(job.name, job.mode) for job in jobs].index((last.op, last.mode)) + 1 :]

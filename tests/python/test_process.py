"""Ctrl-C, and forking."""

import _thread
import functools
import multiprocessing
import operator
import signal
import threading
from typing import Any

import pytest
import torch
from torch.utils.data import DataLoader

import frit
from frit import _native
from frit.torch.runtime import call
from support import compile_whole

pytestmark = pytest.mark.cpu_only


def test_ctrl_c_stops_a_compile(request: pytest.FixtureRequest) -> None:
    # A background job starts by ignoring the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    x = _native.placeholder([41], _native.DType.Int16)
    build = functools.partial(_native.Program, [(x, [1])], [(x * 4321, [1])], [], [], [])
    before = frit.stats().kernels_compiled
    with pytest.raises(KeyboardInterrupt):
        # No Python instruction comes between the two calls, so only frit can notice the signal.
        list(map(operator.methodcaller("__call__"), [_thread.interrupt_main, build]))
    assert frit.stats().kernels_compiled == before
    build()
    assert frit.stats().kernels_compiled == before + 1


def test_data_loader_workers_compile_and_run_after_their_parent_has() -> None:
    compiled = compile_whole(lambda x: x * 2 + 1)
    samples = [torch.full((1 << 18,), float(index)) for index in range(2)]
    compiled(samples[0])
    loader = DataLoader(
        samples,
        batch_size=None,
        collate_fn=compiled,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    torch.testing.assert_close(list(loader), [x * 2 + 1 for x in samples])


def test_a_child_calls_what_another_thread_is_compiling(monkeypatch: pytest.MonkeyPatch) -> None:
    compiling, forked = threading.Event(), threading.Event()
    compile_generally = call.compile_generally

    def wait_and_compile(*arguments: Any) -> Any:
        monkeypatch.undo()
        compiling.set()
        forked.wait()
        return compile_generally(*arguments)

    monkeypatch.setattr(call, "compile_generally", wait_and_compile)
    compiled, x = compile_whole(lambda x: x + 1), torch.zeros(3)
    thread = threading.Thread(target=compiled, args=(x,))
    thread.start()
    assert compiling.wait(60)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: torch.testing.assert_close(compiled(x), x + 1), daemon=True
    )
    child.start()
    forked.set()
    thread.join()
    child.join(60)
    assert child.exitcode == 0

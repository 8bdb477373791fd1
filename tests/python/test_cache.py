"""Traces that are kept in AOTAutograd's cache, and functions saved by `aot_compile`."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters
from torch._inductor.codecache import sha256_hash
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import frit
from frit import fallback
from frit.torch.cache import artifact, code, entry, fingerprint
from support import Function, check, check_call, compile_whole, leaf


@pytest.fixture(autouse=True)
def folder(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Path:
    # The library reads its own setting once, at the first kernel.
    with monkeypatch.context() as patch:
        patch.setenv("FRIT_CACHE_DIR", "")
        compile_whole(torch.neg)(torch.ones(2))
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    return tmp_path / "aotautograd"


def entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*"))


@contextlib.contextmanager
def restarted(*, hits: int) -> Iterator[None]:
    torch.compiler.reset()
    before = counters["aot_autograd"]["autograd_cache_hit"]
    yield
    assert counters["aot_autograd"]["autograd_cache_hit"] - before == hits


def wave(x: Tensor) -> Tensor:
    return x.sin() * 2


def ripple(x: Tensor) -> Tensor:
    return x.cos() * 3


def layer(x: Tensor, w: Tensor) -> Tensor:
    return functional.gelu(x @ w).softmax(-1)[:, 1:].t()


def update(x: Tensor, y: Tensor) -> Tensor:
    x[1:].add_(1)
    return x.t()[1:], y * 2


def views_of_a_temporary(x: Tensor, y: Tensor) -> Any:
    z = x * y.sum()
    return z[1:], z.t().detach()[1:], z


def rewritten(x: Tensor, y: Tensor) -> Tensor:
    return functional.hardshrink(x.roll(1, 0)) + torch.tensor([1.0, 2.0, 3.0, 4.0]) * y.sum()


def checkpointed(x: Tensor, w: Tensor) -> Tensor:
    return checkpoint(layer, x, w, use_reentrant=False)


def branch(x: Tensor, y: Tensor) -> Tensor:
    return torch.cond(y.sum() > 0, wave, ripple, (x,))


def loop(x: Tensor, y: Tensor) -> Tensor:
    start = torch.zeros((), dtype=torch.int64)
    return torch.while_loop(lambda n, _: n < 3, lambda n, z: (n + 1, z.sin()), (start, x))[1]


@torch.compiler.nested_compile_region
def block(x: Tensor) -> Tensor:
    return x.sin() + 1


def blocks(x: Tensor, y: Tensor) -> Tensor:
    return block(block(x)) * y.sum()


def selected(x: Tensor, y: Tensor) -> Tensor:
    return x[x > 0].exp() * y.sum()


def side_effect(x: Tensor, y: Tensor) -> Tensor:
    return x @ torch.linalg.inv(y @ y.t() + torch.eye(4))


PROGRAMS = [layer, update, views_of_a_temporary, rewritten, checkpointed]
PROGRAMS += [branch, loop, blocks, selected, side_effect]


def operands(function: Function, rows: int, trains: bool) -> tuple[Tensor, Tensor]:
    x = torch.randn(rows, 4, requires_grad=trains and function not in (update, loop))
    return x, torch.randn(4, 6, requires_grad=trains)


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize(("trains", "dynamic"), [(False, False), (True, True)])
@pytest.mark.parametrize("function", PROGRAMS)
def test_a_loaded_trace_does_what_eager_does(function: Function, trains: bool, dynamic: bool):
    for hits in (0, 1):
        with restarted(hits=hits):
            compiled = compile_whole(function, dynamic=dynamic)
            for rows in (5 + 2 * hits, 9) if dynamic else (5,):
                check_call(compiled, function, *operands(function, rows, trains))


def leaky(x: Tensor, factor: float, slope: float) -> Tensor:
    return functional.leaky_relu(x * factor, slope)


def test_a_trace_that_ends_in_a_restart_is_not_repeated() -> None:
    for hits, misses in ((0, 2), (1, 0)):
        before = counters["aot_autograd"]["autograd_cache_miss"]
        with restarted(hits=hits):
            compiled = compile_whole(leaky, dynamic=True)
            for factor in (1.5, 2.5):
                check_call(compiled, leaky, torch.randn(9), factor, 0.25)
        assert counters["aot_autograd"]["autograd_cache_miss"] - before == misses
    check_call(compiled, leaky, torch.randn(9), 1.5, 0.5)


def test_a_backward_pass_may_run_twice() -> None:
    for hits in (0, 1):
        with restarted(hits=hits):
            x, w = leaf(5, 4), leaf(4, 6)
            total = compile_whole(layer)(x, w).square().sum()
            (want,) = torch.autograd.grad(layer(x, w).square().sum(), x)
            for _ in range(2):
                (got,) = torch.autograd.grad(total, x, retain_graph=True)
                torch.testing.assert_close(got, want)


def test_a_loaded_optimizer_updates_its_own_parameters() -> None:
    for hits in (0, 1):
        with restarted(hits=hits):
            start, gradient = torch.randn(2, 5)
            weights = [nn.Parameter(start.clone()) for _ in range(2)]
            eager, ours = (torch.optim.Adam([w], foreach=True) for w in weights)
            step = torch.compile(ours.step, backend="frit")
            for _ in range(2):
                weights[0].grad = weights[1].grad = gradient
                eager.step()
                step()
            torch.testing.assert_close(*weights)


def test_a_loaded_trace_follows_inputs_that_come_to_overlap() -> None:
    x = torch.randn(6, 4)
    for hits in (0, 1):
        with restarted(hits=hits):
            compiled = compile_whole(update)
            check_call(compiled, update, x[:4], torch.randn(4, 4))
            check_call(compiled, update, x[:4], x[2:])
    for _ in range(2):
        with restarted(hits=0):
            check(update, x[:4], x[2:])


def test_a_loaded_trace_guards_what_tracing_has_assumed() -> None:
    def flat(x: Tensor) -> Tensor:
        return functional.interpolate(x, size=8, mode="linear") + x.roll(4, 2).sum()

    for hits in (0, 1):
        with restarted(hits=hits):
            compiled = compile_whole(flat, dynamic=True)
            check_call(compiled, flat, torch.randn(2, 3, 5))
        for length in (4, 8):
            check_call(compiled, flat, torch.randn(2, 3, length))


def test_a_loaded_trace_fixes_the_sizes_that_tracing_has_fixed() -> None:
    def total(x: Tensor) -> Tensor:
        return x.masked_select(x > 0).sum()

    for hits, rows in ((0, 5), (0, 7), (1, 5)):
        with restarted(hits=hits):
            compiled = compile_whole(total, dynamic=True)
            check_call(compiled, total, leaf(rows, 3))
    check_call(compiled, total, leaf(9, 3))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_loaded_trace_warns_of_a_fallback_with_its_line(monkeypatch: pytest.MonkeyPatch) -> None:
    source = "def f(x): return torch.linalg.eigvalsh(x) * 2"
    for hits, line in ((0, 1), (1, 1), (0, 3)):
        monkeypatch.setattr(fallback, "_warned", set())
        names = {"torch": torch}
        exec(compile("\n" * (line - 1) + source, "model.py", "exec"), names)
        with restarted(hits=hits), pytest.warns(frit.FallbackWarning, match=rf"model.py:{line}\)"):
            compile_whole(names["f"])(torch.eye(3))


@torch.no_grad()
def test_freezing_has_entries_of_its_own_and_survives_loading() -> None:
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()
    x = torch.randn(3, 4)

    def kernels_of_first_two_calls(freezing: bool, hits: int) -> list[int]:
        with restarted(hits=hits):
            compiled = compile_whole(model, options={"freezing": freezing})
            counts = []
            for _ in range(2):
                before = frit.stats().kernels_launched
                torch.testing.assert_close(compiled(x), model(x))
                counts.append(frit.stats().kernels_launched - before)
            model[1].running_var.add_(1)
            torch.testing.assert_close(compiled(x), model(x))
        return counts

    kernels_of_first_two_calls(freezing=False, hits=0)
    first, second = kernels_of_first_two_calls(freezing=True, hits=0)
    assert first > second
    assert kernels_of_first_two_calls(freezing=True, hits=1) == [first, second]


@pytest.mark.parametrize(
    "setting",
    [
        lambda: torch.autocast("cpu"),
        lambda: sdpa_kernel(SDPBackend.MATH),
        torch.inference_mode,
        lambda: torch.compiler.config.patch(cache_key_tag="mine"),
        lambda: torch._functorch.config.patch(activation_memory_budget=0.5),
    ],
)
@pytest.mark.cpu_only
def test_a_setting_that_may_change_a_trace_has_its_own_entry(setting: Function) -> None:
    x = torch.randn(1, 2, 3, 4)
    compiled = compile_whole(lambda x: functional.scaled_dot_product_attention(x, x, x))
    compiled(x)
    for hits in (0, 1):
        with restarted(hits=hits), setting():
            compiled(x)


def test_the_layout_of_an_input_is_part_of_the_key() -> None:
    x = torch.randn(5, 4)
    for each in (x[:4], x[1:], x[:4].t(), x[:4].double(), x[:4].clone().requires_grad_()):
        with restarted(hits=0):
            check(wave, each)


def test_a_function_that_a_user_may_change_is_not_cached(folder: Path) -> None:
    for factor in (2, 3):

        def scaled(x: Tensor, factor: int = factor) -> Tensor:
            return x * factor

        with torch.library._scoped_library("cache_test", "FRAGMENT") as library:
            library.define("scaled(Tensor x) -> Tensor")
            library.impl("scaled", scaled, "CompositeImplicitAutograd")
            for inner in (torch.ops.cache_test.scaled, torch.compiler.allow_in_graph(scaled)):
                torch.compiler.reset()
                check(lambda x, f=inner: checkpoint(f, x, use_reentrant=False), leaf(3))
    assert not entries(folder)


@pytest.mark.parametrize("switch", ["frit", "autograd", "all"])
def test_each_switch_turns_it_off(switch: str, folder: Path, monkeypatch: pytest.MonkeyPatch):
    check(wave, torch.randn(3))
    saved = entries(folder)
    off = contextlib.nullcontext()
    if switch == "frit":
        monkeypatch.setenv("FRIT_CACHE_DIR", "")
    elif switch == "autograd":
        off = torch._functorch.config.patch(enable_autograd_cache=False)
    else:
        off = torch.compiler.config.patch(force_disable_caches=True)
    with restarted(hits=0), off:
        check(wave, torch.randn(3))
        check(ripple, torch.randn(3))
    assert entries(folder) == saved


def test_an_entry_of_another_build_is_not_run(monkeypatch: pytest.MonkeyPatch) -> None:
    check(wave, torch.randn(3))
    for module in (entry, code):
        monkeypatch.setattr(module, "fingerprint", lambda: "another")
    for hits in (0, 1):
        with restarted(hits=hits):
            check(wave, torch.randn(3))


@pytest.mark.parametrize("damage", ["another op", "cut short", "empty"])
def test_a_damaged_entry_is_replaced(damage: str, folder: Path) -> None:
    check(wave, torch.randn(3))
    (path,) = entries(folder)
    data = path.read_bytes()
    assert b"aten.sin." in data
    damaged = {"another op": data.replace(b"aten.sin.", b"aten.cos."), "cut short": data[:-9]}
    path.write_bytes(damaged.get(damage, b""))
    for hits in (0, 1):
        with restarted(hits=hits):
            check(wave, torch.randn(3))


def test_an_entry_of_another_graph_is_not_run(folder: Path) -> None:
    check(wave, torch.randn(3))
    (own,) = entries(folder)
    check(ripple, torch.randn(3))
    (other,) = set(entries(folder)) - {own}
    assert other.name == sha256_hash(other.read_bytes())
    own.unlink()
    shutil.copy(other, own.parent)
    with restarted(hits=0):
        check(wave, torch.randn(3))


def test_an_entry_of_another_user_is_not_run(monkeypatch: pytest.MonkeyPatch) -> None:
    check(wave, torch.randn(3))
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    with restarted(hits=0):
        check(wave, torch.randn(3))


@pytest.mark.cpu_only
def test_inductor_and_frit_keep_to_their_own_entries(folder: Path) -> None:
    # For a product alone Inductor calls PyTorch, and compiles no C++.
    def launches(backend: str, hits: int) -> int:
        x, before = torch.randn(3, 3), frit.stats().kernels_launched
        with restarted(hits=hits), torch._inductor.config.patch({"cpp.vec_isa_ok": False}):
            torch.testing.assert_close(torch.compile(torch.mm, backend=backend)(x, x), x @ x)
        return frit.stats().kernels_launched - before

    assert launches("frit", hits=0) > 0
    (own,) = entries(folder)
    assert launches("inductor", hits=0) == launches("inductor", hits=1) == 0
    assert launches("frit", hits=1) > 0
    (inductors,) = set(entries(folder)) - {own}
    own.unlink()
    shutil.copy(inductors, own.parent)
    assert launches("frit", hits=0) > 0


@torch._dynamo.config.patch(enable_aot_compile=True)
def saved(function: Function, *args: Any, **settings: Any) -> bytes:
    compiled = compile_whole(function, **settings).aot_compile((args, {}))
    return type(compiled).serialize(compiled).serialized_data


def loaded(data: bytes) -> Function:
    return torch.compiler.load_compiled_function(io.BytesIO(data), f_globals=globals())


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize("function", [layer, update, rewritten, branch, selected, side_effect])
def test_a_saved_function_does_what_eager_does(function: Function, folder: Path) -> None:
    compiled = loaded(saved(function, *operands(function, 5, trains=True), dynamic=True))
    check_call(compiled, function, *operands(function, 7, trains=True))
    assert not entries(folder)


@torch.no_grad()
def test_a_saved_model_takes_the_weights_of_each_call() -> None:
    def run(model: nn.Module, x: Tensor) -> Tensor:
        return model(x)

    first, second = (nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval() for _ in range(2))
    x = torch.randn(3, 4)
    compiled = loaded(saved(run, first, x, options={"freezing": True}))
    for model in (first, second):
        torch.testing.assert_close(compiled(model, x), model(x))


def test_saving_says_how_to_make_floats_constant() -> None:
    with pytest.raises(frit.Error, match="specialize_float"):
        saved(leaky, torch.randn(3), 1.5, 0.25, dynamic=True)
    with torch._dynamo.config.patch(specialize_float=True):
        data = saved(leaky, torch.randn(3), 1.5, 0.25, dynamic=True)
    check_call(loaded(data), leaky, torch.randn(5), 1.5, 0.25)


def test_a_function_that_pytorch_runs_cannot_be_saved() -> None:
    with pytest.raises(frit.Error, match="whole graph"):
        saved(lambda x: x.half().masked_fill(x > 0, -1e9), torch.randn(3))


def test_a_saved_function_refuses_inputs_that_overlap() -> None:
    x = torch.randn(6, 4)
    with pytest.raises(frit.Error, match="Pass a clone"):
        saved(update, x[:4], x[2:])
    compiled = loaded(saved(update, torch.randn(4, 4), torch.randn(4, 4)))
    before = x.clone()
    with pytest.raises(frit.Error, match="Pass a clone"):
        compiled(x[:4], x[2:])
    assert torch.equal(x, before)


def test_a_saved_function_is_refused_if_damaged_or_stale(monkeypatch: pytest.MonkeyPatch) -> None:
    data = saved(wave, torch.randn(3))
    with pytest.raises(frit.Error, match="damaged"):
        loaded(data.replace(b"aten.sin.", b"aten.cos."))
    monkeypatch.setattr(artifact, "fingerprint", lambda: "another")
    with pytest.raises(frit.Error, match="another build"):
        loaded(data)


SERVER = """
import sys, torch
from torch._dynamo.utils import counters
import test_cache

x, w = torch.randn(7, 4), torch.randn(4, 6)
with open(sys.argv[1], "rb") as file:
    function = torch.compiler.load_compiled_function(file)
torch.testing.assert_close(function(x, w), test_cache.layer(x, w))
assert not counters["aot_autograd"]["total"] and not counters["frames"]["total"]

compiled = torch.compile(test_cache.layer, backend="frit", fullgraph=True, dynamic=True)
torch.testing.assert_close(compiled(x, w), test_cache.layer(x, w))
assert counters["aot_autograd"]["autograd_cache_hit"] == 1
"""


@pytest.mark.cpu_only
def test_another_process_loads_both_without_tracing(tmp_path: Path) -> None:
    args = torch.randn(5, 4), torch.randn(4, 6)
    (path := tmp_path / "saved").write_bytes(saved(layer, *args, dynamic=True))
    compile_whole(layer, dynamic=True)(*args)
    subprocess.run([sys.executable, "-c", SERVER, path], check=True, cwd=Path(__file__).parent)


def test_the_fingerprint_follows_the_sources_and_the_library(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert any("libfrit" in each.name for each in fingerprint._libraries())
    (tmp_path / "torch" / "lowerings").mkdir(parents=True)
    files = tmp_path / "torch" / "lowerings" / "op.py", tmp_path / "libfrit.so"
    monkeypatch.setattr(fingerprint, "_PACKAGE", tmp_path)
    monkeypatch.setattr(fingerprint, "_libraries", lambda: files[1:])
    found = set()
    for texts in ("aa", "ab", "ba", "aa"):
        for path, text in zip(files, texts, strict=True):
            path.write_text(text)
            os.utime(path, (0, 0))
        found.add(fingerprint.fingerprint.__wrapped__())
    assert len(found) == 3
    files[0].touch()
    assert fingerprint.fingerprint.__wrapped__() is None


@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_an_inner_graph_that_writes_is_not_cached() -> None:
    @torch.compiler.nested_compile_region
    def block(x, total):
        return x * total.add_(x)

    for _ in range(2):
        with restarted(hits=0), torch.no_grad():
            check(lambda x, total: block(block(x, total), total), torch.randn(3), torch.randn(3))


@pytest.mark.filterwarnings("ignore:(?s).*Overriding")
def test_an_op_that_the_user_has_replaced_is_not_cached() -> None:
    def function(x):
        return x.square()

    check(function, torch.randn(3))
    with restarted(hits=0), torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("square", lambda x: x * 7, "CompositeImplicitAutograd")
        check(function, torch.randn(3))

"""Graphs on CUDA tensors, whose kernels run on the simulator. test_cuda.py is for a real GPU."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask

import frit
from frit import _native as native
from frit.torch.frontend.flex_attention import flex_attention
from simulated_gpu import FOLDER, SimulatedGpu

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() or not (FOLDER / "libcuda.so.1").exists(),
    reason="the simulator is not built, or a GPU's own driver is in use",
)


@pytest.fixture
def gpu(monkeypatch: pytest.MonkeyPatch) -> SimulatedGpu:
    monkeypatch.setenv("FRIT_CUDA_PATH", str(FOLDER))
    return SimulatedGpu()


def test_a_graph_that_moves_between_devices(gpu: SimulatedGpu) -> None:
    def function(x: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        y = x[rows + 1].sin() + torch.arange(4, device=x.device)
        on_cpu = y.cpu().cumsum(0)
        made = torch.ones_like(rows, device=x.device), torch.zeros_like(x, device="cpu")
        return on_cpu, (on_cpu.to(x.device) * y).softmax(0).t(), *made

    args = gpu.put(torch.randn(5, 4)), torch.tensor([3, -2, 0])
    results = gpu.compile(function, *args)(*args)
    torch.testing.assert_close(results, function(*args))
    assert [gpu.holds(each) for each in results] == [False, True, True, False]


def test_scatters_add_in_order_once_pytorch_asks_for_determinism(gpu: SimulatedGpu) -> None:
    def function(index: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        return (x.new_zeros(3).index_add(0, index, x),)

    args = gpu.put(torch.arange(900) % 3), gpu.put(torch.randn(900) * (3 * torch.randn(900)).exp())
    compiled = gpu.compile(function, *args)
    compiled(*args)
    torch.use_deterministic_algorithms(True)
    try:
        for _ in range(3):  # The simulator takes the threads in another order each time.
            torch.testing.assert_close(compiled(*args), function(*args), rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)


def test_cpu_scalars_pass_by_value_before_they_are_overwritten(gpu: SimulatedGpu) -> None:
    def function(weight: Tensor, step: Tensor, rates: Tensor) -> tuple[Tensor, ...]:
        weight *= step
        step += 1
        weight -= rates[1] / step.sqrt()
        return (step.to(weight.device) * 2,)

    args = gpu.put(torch.randn(70)), torch.tensor(3.0), torch.rand(2)
    twins = [each.clone() for each in args]
    results = gpu.compile(function, *args)(*args)
    torch.testing.assert_close((results, args), (function(*twins), twins))
    assert gpu.holds(results[0])


def test_symbolic_sizes_and_the_ops_that_differ_on_a_gpu(gpu: SimulatedGpu) -> None:
    def function(x: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
        y = functional.batch_norm(x, scale.sin(), scale.exp()) / x.shape[0] ** 0.5
        return (functional.rms_norm(y, scale.shape, scale),)

    calls = [(gpu.put(torch.randn(n, m)), gpu.put(torch.randn(m))) for n, m in ((5, 8), (33, 3))]
    compiled = gpu.compile(function, *calls[0], dynamic=True)
    torch.testing.assert_close(compiled(*calls[0]), function(*calls[0]))
    before = frit.stats().compile_seconds
    torch.testing.assert_close(compiled(*calls[1]), function(*calls[1]))
    assert frit.stats().compile_seconds == before


def test_draws_repeat_under_a_seed(gpu: SimulatedGpu) -> None:
    x = gpu.put(torch.ones(400))
    compiled = gpu.compile(lambda x: (functional.dropout(x), torch.rand(400, device=x.device)), x)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    torch.testing.assert_close(compiled(x), first, rtol=0, atol=0)
    assert not any(map(torch.equal, first, second))
    assert [round(each.mean().item(), 1) for each in first] == pytest.approx([1, 0.5], abs=0.15)


def test_a_program_survives_a_bad_index_and_a_lack_of_memory(gpu: SimulatedGpu) -> None:
    def function(x: Tensor, rows: Tensor) -> tuple[Tensor]:
        return (x[rows] + 1,)

    x, bad, good = (gpu.put(torch.tensor(each)) for each in ([1.0, 2.0], [2], [1]))
    compiled = gpu.compile(function, x, good)
    with pytest.raises(frit.BadIndexError, match="index 2 "):
        compiled(x, bad)
    gpu.largest = 4  # Enough for the result, but not for the program's report on its indices.
    with pytest.raises(torch.OutOfMemoryError):
        compiled(x, good)
    gpu.largest = 2**20
    assert compiled(x, good)[0].tolist() == [3]


def test_tf32_follows_pytorchs_flag(gpu: SimulatedGpu) -> None:
    args = gpu.put(torch.full((32, 32), 1 + 2**-12)), gpu.put(torch.eye(32))
    try:
        for allows, expected in ((False, 1 + 2**-12), (True, 1)):
            torch.backends.cuda.matmul.allow_tf32 = allows
            (y,) = gpu.compile(lambda a, b: (a @ b,), *args)(*args)
            assert y.unique().tolist() == [expected]
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_reduce_overhead_leaves_a_check_of_indices_to_the_gpu(gpu: SimulatedGpu) -> None:
    args = gpu.put(torch.tensor([1.0, 2.0])), gpu.put(torch.tensor([1]))
    for reduces in (False, True):
        compiled = gpu.compile(lambda x, rows: (x[rows] + 1,), *args, reduces_overhead=reduces)
        with mock.patch.object(native, "Program", wraps=native.Program) as made:
            assert [compiled(*args)[0].tolist() for _ in range(3)] == [[3]] * 3
        assert made.call_args.kwargs["reduces_overhead"] is reduces


def test_flex_attention_in_16_bits(gpu: SimulatedGpu) -> None:
    def function(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor]:
        def is_near(_b: Tensor, _h: Tensor, row: Tensor, column: Tensor) -> Tensor:
            return (column <= row) & (row - column < 40)

        mask = create_block_mask(is_near, None, None, 128, 128, q.device).as_tuple()
        return (flex_attention(None, q, k, v, lambda x, *_: 5 * (x / 5).tanh(), mask, 0.2, {})[0],)

    args = [gpu.put(torch.randn(1, 2, 128, 32, dtype=torch.bfloat16)) for _ in range(3)]
    torch.testing.assert_close(
        gpu.compile(function, *args)(*args), function(*args), atol=1e-2, rtol=2e-2
    )


@pytest.mark.filterwarnings("error::frit.FallbackWarning")
def test_a_convolution_and_its_gradients_stay_with_pytorch(
    gpu: SimulatedGpu, fallbacks_allowed: None
) -> None:
    def function(x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        y = functional.conv2d(x, weight)
        settings = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False]
        return torch.ops.aten.convolution_backward(y.relu(), x, weight, *settings)[:2]

    args = gpu.put(torch.randn(1, 2, 6, 6)), gpu.put(torch.randn(3, 2, 3, 3))
    before = frit.stats().kernels_launched
    torch.testing.assert_close(gpu.compile(function, *args)(*args), function(*args))
    assert frit.stats().kernels_launched == before + 1


def test_an_error_names_the_missing_library(tmp_path: Path) -> None:
    (tmp_path / "libcuda.so.1").symlink_to(FOLDER / "libcuda.so.1")
    script = (
        "from frit._native import *\n"
        "x = placeholder([2], DType.Float32, Device.cuda(0))\n"
        "Program([(x, [1])], [(-x, [1])], [], [], [])"
    )
    settings = {"FRIT_CUDA_PATH": str(tmp_path), "PYTHONPATH": str(Path(frit.__file__).parents[1])}
    finished = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert "libnvrtc" in finished.stderr.splitlines()[-1]

"""What only a real GPU shows: PyTorch's streams, devices, allocator, generator and threads."""

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

import frit
from support import check, check_call, compile_whole

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on_gpu(*shape: int, device: str = "cuda") -> Tensor:
    return torch.randn(shape, device=device)


def _layer(x: Tensor, weight: Tensor) -> Tensor:
    return functional.layer_norm(functional.gelu(x @ weight), x.shape[1:]).softmax(1)


def test_autograds_own_thread_compiles_and_runs_the_backward_graph() -> None:
    x, weight = on_gpu(96, 64).requires_grad_(), (on_gpu(64, 64) / 8).requires_grad_()
    before = frit.stats().kernels_launched
    check(_layer, x, weight, rtol=1e-4, atol=1e-5)
    assert frit.stats().kernels_launched >= before + 2


def test_kernels_wait_for_the_current_stream_and_for_no_other() -> None:
    compiled, x = compile_whole(lambda x: x * 2), torch.zeros(1000, device="cuda")
    busy, idle = torch.cuda.Stream(), torch.cuda.Stream()

    def run_on(stream: torch.cuda.Stream, delay: int) -> Tensor:
        with torch.cuda.stream(stream):
            if delay:
                torch.cuda._sleep(delay)
                x.fill_(1)
            return compiled(x)

    # Loading a kernel and allocating for a new stream may wait for the whole device.
    run_on(busy, 1), run_on(idle, 0)
    torch.cuda.synchronize()
    x.zero_()
    torch.cuda.synchronize()
    late, early = run_on(busy, 1_000_000_000), run_on(idle, 0)
    idle.synchronize()
    assert not busy.query()
    busy.synchronize()
    assert (early.sum().item(), late.sum().item()) == (0, 2000)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is only one GPU")
def test_tensors_on_a_device_that_is_not_the_current_one() -> None:
    def function(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return x.softmax(0), y.sin() + x.cos().to(y.device)

    check(function, on_gpu(50, device="cuda:1").requires_grad_(), on_gpu(50, device="cuda:0"))
    assert torch.cuda.current_device() == 0


def test_copies_cpu_scalars_and_factories() -> None:
    def function(x: Tensor, step: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        step += 1
        y = x[rows] / step.sqrt() + torch.arange(4, device="cuda")
        return y, y.cpu().cumsum(0).cuda().exp(), torch.ones_like(rows, device="cuda")

    step, rows = torch.tensor(3.0, device="cpu"), torch.tensor([4, 0, 4], device="cpu")
    check(function, (on_gpu(5, 4) - 2).requires_grad_(), step, rows, rtol=1e-5, atol=1e-5)


def _chain(x: Tensor) -> Tensor:
    """Its two products do not fit on the chip."""
    square = x @ x.t()
    return (square @ square).sum()


def test_temporaries_come_from_pytorchs_allocator_and_go_back() -> None:
    compiled, x = compile_whole(_chain), on_gpu(2048, 64)
    compiled(x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    compiled(x)
    assert torch.cuda.max_memory_allocated() - before >= frit.stats().arena_bytes > 0
    assert torch.cuda.memory_allocated() == before


def test_a_program_survives_a_lack_of_memory() -> None:
    compiled, x = compile_whole(_chain), torch.ones(4096, 64, device="cuda")
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            compiled(x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert compiled(x).item() == 64**2 * 4096**3


def test_a_program_survives_a_bad_index() -> None:
    def function(x: Tensor, rows: Tensor) -> Tensor:
        return x[rows] + 1

    compiled, x = compile_whole(function), on_gpu(3, 2)
    with pytest.raises(IndexError, match="index 7 "):
        compiled(x, torch.tensor([0, 7], device="cuda"))
    check_call(compiled, function, x, torch.tensor([2, -3], device="cuda"))


def test_draws_follow_the_gpus_generator_alone() -> None:
    compiled, x = compile_whole(functional.dropout), on_gpu(1000)
    compiled(x)
    cpu_state, gpu_state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = compiled(x), compiled(x)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)
    torch.cuda.set_rng_state(gpu_state)
    assert torch.equal(compiled(x), first)


def test_checkpointing_replays_a_dropout_mask() -> None:
    def layer(x: Tensor) -> Tensor:
        return functional.dropout(x.exp())

    x = on_gpu(500).requires_grad_()
    y = compile_whole(lambda x: checkpoint(layer, x, use_reentrant=False))(x)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y)


def test_reduce_overhead_decodes_without_waiting_for_the_gpu() -> None:
    def step(token: Tensor, table: Tensor) -> Tensor:
        return (table[token].softmax(-1) @ table.T).argmax(-1)

    compiled = torch.compile(step, backend="frit", mode="reduce-overhead", fullgraph=True)
    table = torch.eye(512, device="cuda") * 30
    token = compiled(compiled(torch.tensor([7], device="cuda"), table), table)
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)
    for _ in range(4):
        token = compiled(token, table)
    assert not torch.cuda.current_stream().query()
    assert token.tolist() == [7]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_flex_attention_on_the_tensor_cores(dtype: torch.dtype) -> None:
    def capped(score: Tensor, *_: Tensor) -> Tensor:
        return 20 * (score / 20).tanh()

    q, k, v = (on_gpu(2, 4, 1024, 64).to(dtype) for _ in range(3))
    expected = capped(q.float() @ k.float().mT / 8).softmax(-1) @ v.float()
    result = compile_whole(flex_attention)(q, k, v, capped)
    torch.testing.assert_close(result.float(), expected, rtol=2e-2, atol=1e-2)

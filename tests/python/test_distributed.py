"""DTensor, FSDP2 and collectives. The test runs this file as each of two gloo ranks."""

import copy
import subprocess
import sys
import time
import warnings
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch._dynamo.utils import counters
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.nn import functional
from torch.testing import assert_close

import frit
from frit.torch.frontend import freezing
from support import check_call, compile_whole, leaf

WIDTH = 32
HEAD_WIDTH = 8
BY_COLUMNS_THEN_ROWS = {"up": ColwiseParallel(), "down": RowwiseParallel()}
FREEZING = {"freezing": True}


class Mlp(nn.Module):
    def __init__(self, hidden=64):
        super().__init__()
        self.up = nn.Linear(WIDTH, hidden)
        self.down = nn.Linear(hidden, WIDTH)

    def forward(self, x):
        return self.down(functional.gelu(self.up(x)))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.heads = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        heads = self.heads(self.norm(x)).unflatten(-1, (-1, 3 * HEAD_WIDTH)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*heads.chunk(3, -1), is_causal=True)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def whole(tensors):
    return [x.full_tensor() if isinstance(x, DTensor) else x for x in tensors]


def check_parallel(model, sharded, x, part=lambda x: x):
    """Against the whole model in eager. A rank takes and returns its `part` of the activations."""
    want, local = model(x), part(x).detach().requires_grad_()
    got, weights = compile_whole(sharded)(local), torch.randn_like(want)
    assert_close(got, part(want))
    want_x, *wanted = torch.autograd.grad(want, [x, *model.parameters()], weights)
    found = torch.autograd.grad(got, [local, *sharded.parameters()], part(weights))
    assert_close(whole(found), [part(want_x), *wanted])


def mlp_by_columns_then_rows(mesh):
    model = Mlp()
    sharded = parallelize_module(copy.deepcopy(model), mesh, BY_COLUMNS_THEN_ROWS)
    check_parallel(model, sharded, leaf(6, WIDTH))


def uneven_shards(mesh):
    model = Mlp(hidden=7)
    plan = {"up": ColwiseParallel(use_local_output=False), "down": RowwiseParallel()}
    check_parallel(model, parallelize_module(copy.deepcopy(model), mesh, plan), leaf(6, WIDTH))

    def moved(x):
        return (x.sin().redistribute(placements=[Shard(1)]) * 2).full_tensor()

    for rows in (5, 1):  # The second leaves one rank an empty shard.
        x = torch.randn(rows, 3)
        got = compile_whole(moved, dynamic=False)(distribute_tensor(x, mesh, [Shard(0)]))
        assert_close(got, x.sin() * 2)


def sequence_parallel_attention(mesh):
    model = Attention()
    plan = {
        "norm": SequenceParallel(),
        "heads": ColwiseParallel(input_layouts=Shard(1)),
        "out": RowwiseParallel(output_layouts=Shard(1)),
    }
    sharded = parallelize_module(copy.deepcopy(model), mesh, plan)
    check_parallel(model, sharded, leaf(2, 6, WIDTH), lambda x: x.chunk(2, 1)[dist.get_rank()])


def fully_sharded_training(mesh):
    model = nn.Sequential(Mlp(hidden=7), Mlp(hidden=7))
    sharded = copy.deepcopy(model)
    for block in sharded:
        block.compile(backend="frit")
        fully_shard(block, mesh=mesh)
    fully_shard(sharded, mesh=mesh)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.5) for each in (model, sharded)]
    for x in torch.randn(3, 8, WIDTH):
        local = x.chunk(2)[dist.get_rank()]
        functional.mse_loss(model(x), x).backward()
        functional.mse_loss(sharded(local), local).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        assert_close(whole(sharded.parameters()), list(model.parameters()))


def frozen_tensor_parallel_model_follows_a_change(mesh):
    model, x = Mlp(), torch.randn(6, WIDTH)
    sharded = parallelize_module(copy.deepcopy(model), mesh, BY_COLUMNS_THEN_ROWS)
    compiled = compile_whole(sharded, options=FREEZING)
    change = torch.zeros_like(model.down.weight)
    change[-1] = 1
    with torch.no_grad():
        for _ in range(2):
            assert_close(compiled(x), model(x))
            model.down.weight += change
            sharded.down.weight += distribute_tensor(change, mesh, [Shard(1)])


def fully_sharded_model_is_not_frozen(mesh):
    """FSDP gathers the weights anew for each call, which would compile the graph again."""
    model, x = Mlp(), torch.randn(6, WIDTH)
    sharded = fully_shard(copy.deepcopy(model), mesh=mesh, reshard_after_forward=True)
    compiled = torch.compile(sharded, backend="frit", options=FREEZING)
    with torch.no_grad(), patch.object(freezing, "Snapshot", wraps=freezing.Snapshot) as snapshot:
        assert_close(compiled(x), model(x))
    assert [call.args[0] for call in snapshot.call_args_list] == [[]]


def collective_of_a_frozen_weight_runs_in_each_call(mesh):
    weight, x = nn.Parameter(torch.ones(4)), torch.randn(4)
    compiled = compile_whole(
        lambda x: x * collectives.all_reduce(weight * 2, "sum", mesh), options=FREEZING
    )
    with torch.no_grad():
        assert_close(compiled(x), x * 4)
        if dist.get_rank() == 1:
            weight += 1
        assert_close(compiled(x), x * 6)


def ranks_with_different_graphs_send_alike(mesh):
    """Two collectives are equal on rank 0, and one is unused on rank 1."""

    def function(x, y):
        first = collectives.all_reduce(x, "sum", mesh)
        second = collectives.all_reduce(x if dist.get_rank() == 0 else x.sin(), "sum", mesh)
        third = collectives.all_reduce(x.cos(), "sum", mesh)
        return y * (first + 2 * second + (third if dist.get_rank() == 0 else 0))

    check_call(compile_whole(function), function, torch.randn(4) + dist.get_rank(), leaf(4))


def kernels_wait_for_a_late_rank(mesh):
    def function(x):
        before = x * 2
        dist.all_reduce(x)
        return before + x

    compiled = compile_whole(function)
    for delay in (0, 0.2):
        x = torch.full((4,), dist.get_rank() + 1.0)
        time.sleep(delay * dist.get_rank())
        assert_close(compiled(x), torch.full((4,), 2 * dist.get_rank() + 5.0))
        assert_close(x, torch.full((4,), 3.0))


def kernels_read_a_buffer_before_it_receives(mesh):
    def function(x):
        before = x * 2
        (dist.isend(x, 1) if dist.get_rank() == 0 else dist.irecv(x, 0)).wait()
        return before + x

    with torch._dynamo.config.patch(enable_p2p_compilation=True):
        check_call(compile_whole(function), function, torch.randn(4) + dist.get_rank())


def traces_that_depend_on_the_ranks_are_not_cached(mesh):
    def own_part(x):
        replicated = DTensor.from_local(x, mesh, [Replicate()])
        return replicated.redistribute(placements=[Shard(0)]).to_local() * 2

    def total(x):
        return collectives.all_reduce(x * 2, "sum", mesh)

    def saved_by(function):
        before = counters["aot_autograd"]["autograd_cache_saved"]
        x = torch.randn(4)
        assert_close(compile_whole(function)(x), function(x))
        return counters["aot_autograd"]["autograd_cache_saved"] - before

    assert [*map(saved_by, (own_part, total, lambda x: x + dist.get_rank()))] == [0, 0, 1]


CASES = [
    mlp_by_columns_then_rows,
    uneven_shards,
    sequence_parallel_attention,
    fully_sharded_training,
    frozen_tensor_parallel_model_follows_a_change,
    fully_sharded_model_is_not_frozen,
    collective_of_a_frozen_weight_runs_in_each_call,
    ranks_with_different_graphs_send_alike,
    kernels_wait_for_a_late_rank,
    kernels_read_a_buffer_before_it_receives,
    traces_that_depend_on_the_ranks_are_not_cached,
]


def run_rank(rank, folder):
    warnings.simplefilter("error", frit.FallbackWarning)
    store = dist.FileStore(str(Path(folder, "store")), 2)
    timeout = timedelta(minutes=2)
    dist.init_process_group("gloo", store=store, rank=int(rank), world_size=2, timeout=timeout)
    mesh = init_device_mesh("cpu", (2,))
    for case in CASES:
        torch.manual_seed(0)
        launched = frit.stats().kernels_launched
        case(mesh)
        assert frit.stats().kernels_launched > launched, case.__name__
        assert frit.stats().fallback_ops == 0, case.__name__
    dist.destroy_process_group()


@pytest.mark.cpu_only
def test_two_ranks_give_eagers_results(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    ranks = [subprocess.Popen([sys.executable, __file__, rank, tmp_path]) for rank in "01"]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    run_rank(*sys.argv[1:])

"""Data-parallel training under frit, with each step's gradients checked against eager's.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/ddp/train.py

frit compiles the model, and DistributedDataParallel averages the gradients between the ranks.
"""

import copy

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import frit

STEPS = 5
WIDTH = 256
TOLERANCE = 1e-4


class Regressor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(WIDTH),
                nn.Linear(WIDTH, 4 * WIDTH),
                nn.GELU(),
                nn.Linear(4 * WIDTH, WIDTH),
            )
            for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(x)
        return nn.functional.mse_loss(self.head(x), target)


def gradient_error(model: nn.Module, x: Tensor, target: Tensor) -> float:
    """The worst relative distance of a gradient from eager's on the batch of all the ranks."""
    reference = copy.deepcopy(model)
    expected = torch.autograd.grad(reference(x, target), list(reference.parameters()))
    averaged = [each.grad for each in model.parameters() if each.grad is not None]
    pairs = zip(averaged, expected, strict=True)
    return float(torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max())


def say(line: str) -> None:
    """In one write, so that the lines of different ranks do not mix."""
    print(line + "\n", end="", flush=True)


def main() -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = Regressor()
    # Small buckets make PyTorch split even this model, to send gradients while it computes others.
    compiled = torch.compile(DistributedDataParallel(model, bucket_cap_mb=2), backend="frit")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    x = torch.randn(32 * ranks, WIDTH)
    target = x[:, :1].sin()
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = compiled(x.chunk(ranks)[rank], target.chunk(ranks)[rank])
        loss.backward()
        error = gradient_error(model, x, target)
        say(f"rank {rank}, step {step}: loss {loss.item():.4f}, gradient error {error:.1e}")
        if not error < TOLERANCE:
            raise SystemExit("the gradients differ from eager's")
        optimizer.step()
    say(f"rank {rank}: frit launched {frit.stats().kernels_launched} kernels")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Trains with Adam under frit, optimizer included, and prints the losses beside eager's.

Training amplifies rounding errors, so the reference is a third run: eager in float64. frit passes
if its losses stray from that run's by under 1e-4, or by little more than float32 eager's do.

Needs `pip install transformers torchvision`.
"""

import argparse
import copy
import os
import sys
from collections.abc import Callable

import torch
import torchvision
import transformers
from torch import Tensor, nn

import frit

STEPS = 20
TOLERANCE = 1e-4
TIMES_EAGERS_DRIFT = 4

Batch = tuple[Tensor, Tensor]
Task = tuple[nn.Module, list[Batch], float]


class NextTokenLogits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens).logits
        return logits


def gpt2() -> Task:
    """Learns to count in steps of seven."""
    config = transformers.AutoConfig.for_model("gpt2", n_positions=64, n_embd=128)
    config.update({"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 0})
    config.update({"n_layer": 4, "n_head": 4, "use_cache": False})
    config.update({"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0})
    model = NextTokenLogits(transformers.AutoModelForCausalLM.from_config(config))
    texts = (torch.randint(256, (STEPS, 4, 1)) + 7 * torch.arange(65)) % 256
    return model, [(text[:, :-1].clone(), text[:, 1:].clone()) for text in texts], 1e-3


def resnet18() -> Task:
    """Learns to tell ten patterns apart under noise."""
    patterns, labels = torch.randn(10, 3, 64, 64), torch.randint(10, (STEPS, 8))
    batches = [(patterns[row] + torch.randn(8, 3, 64, 64), row) for row in labels]
    return torchvision.models.resnet18(num_classes=10), batches, 1e-4


TASKS: dict[str, Callable[[], Task]] = {"gpt2": gpt2, "resnet18": resnet18}


def train(task: Task, dtype: torch.dtype, compiled: bool) -> Tensor:
    model, batches, learning_rate = task
    model = copy.deepcopy(model).to(dtype).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate, foreach=True)

    def loss_of(inputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

    forward = torch.compile(loss_of, backend="frit", fullgraph=True, disable=not compiled)
    step = torch.compile(optimizer.step, backend="frit", disable=not compiled)
    losses = []
    for inputs, labels in batches:
        optimizer.zero_grad()
        loss = forward(inputs.to(dtype) if inputs.is_floating_point() else inputs, labels)
        torch.autograd.backward(loss)
        launches = frit.stats().kernels_launched
        step()
        if compiled and frit.stats().kernels_launched == launches:
            raise SystemExit("the optimizer did not run under frit")
        losses.append(loss.item())
    return torch.tensor(losses, dtype=torch.float64)


def follows_eager(name: str) -> bool:
    torch.manual_seed(0)
    torch.compiler.reset()
    task = TASKS[name]()
    exact = train(task, torch.float64, compiled=False)
    eager = train(task, torch.float32, compiled=False)
    ours = train(task, torch.float32, compiled=True)
    print(f"{name}\nstep    float64      eager       frit")
    for step, losses in enumerate(zip(exact, eager, ours, strict=True), start=1):
        print(f"{step:4}", *(f"{loss:10.6f}" for loss in losses))
    eager_drift, our_drift = (float((run / exact - 1).abs().max()) for run in (eager, ours))
    passed = our_drift < max(TOLERANCE, TIMES_EAGERS_DRIFT * eager_drift)
    print(f"largest relative distance from float64: eager {eager_drift:.1e}, frit {our_drift:.1e}")
    print("ok" if passed else "FAILED", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TASKS)
    only = parser.parse_args().only
    os.environ["FRIT_FALLBACK"] = "0"
    failures = sum(not follows_eager(name) for name in ([only] if only else TASKS))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

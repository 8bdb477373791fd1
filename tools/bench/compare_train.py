#!/usr/bin/env python3
"""Trains the model of examples/train in frit and in eager PyTorch, and compares them.

Both start from the same weights and see the same batches. Prints the losses and the step times, and
exits with 1 if the losses part. Needs `pip install torch numpy safetensors`.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

TARGET_RATIO = 1.5
# Rounding differs from the first step on, and training amplifies that.
LOSS_TOLERANCE = 0.02
LEARNING_RATE = 2e-3
MODEL_OPTIONS = {"layers": 4, "heads": 4, "width": 128, "context": 64, "batch": 16}

Report = tuple[float, float]
"""The mean loss of some steps, and the milliseconds that one took."""


class Eager:
    def __init__(self, checkpoint: Path, options: argparse.Namespace) -> None:
        self.options = options
        self.weights = {
            name.removeprefix("model."): weight.clone().requires_grad_()
            for name, weight in load_file(checkpoint).items()
            if name.startswith("model.")
        }
        self.optimizer = torch.optim.AdamW(self.weights.values(), fused=options.fused or None)
        text = options.text.read_bytes().decode("utf-8-sig").replace("\r\n", "\n")
        token_of = {character: token for token, character in enumerate(sorted(set(text)))}
        self.tokens = torch.tensor([token_of[character] for character in text])

    def batch(self, step: int) -> torch.Tensor:
        """NumPy's legacy generator gives the numbers of std::mt19937."""
        length = self.options.context + 1
        draws = np.random.RandomState(step).randint(2**32, size=self.options.batch, dtype=np.uint32)
        starts = torch.from_numpy(draws.astype(np.int64)) % (len(self.tokens) - length + 1)
        return self.tokens.unfold(0, length, 1)[starts]

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)

    def block(self, name: str, x: torch.Tensor) -> torch.Tensor:
        qkv = self.linear(f"{name}.qkv", self.norm(f"{name}.attention_norm", x))
        query, key, value = (
            part.view(*x.shape[:2], self.options.heads, -1).transpose(1, 2)
            for part in qkv.chunk(3, -1)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.linear(f"{name}.projection", mixed.transpose(1, 2).reshape(x.shape))
        hidden = functional.gelu(self.linear(f"{name}.up", self.norm(f"{name}.mlp_norm", x)))
        return x + self.linear(f"{name}.down", hidden)

    def loss(self, batch: torch.Tensor) -> torch.Tensor:
        x = functional.embedding(batch[:, :-1], self.weights["tokens.weight"])
        x = x + self.weights["positions.weight"]
        for layer in range(self.options.layers):
            x = self.block(f"blocks.{layer}", x)
        scores = self.linear("head", self.norm("norm", x))
        return functional.cross_entropy(scores.flatten(0, 1), batch[:, 1:].flatten())

    def train(self, steps: range) -> Report:
        losses = []
        start = time.perf_counter()
        for step in steps:
            share = min(step / 100, 1, math.sqrt(1000 / step))
            self.optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
            loss = self.loss(self.batch(step))
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            self.optimizer.step()
            losses.append(loss.item())
        return statistics.mean(losses), 1e3 * (time.perf_counter() - start) / len(steps)


def train_example(checkpoint: Path, last_step: int, options: argparse.Namespace) -> list[Report]:
    """Resumes the example, and runs it up to a step."""
    command = [options.program, options.text, f"--checkpoint={checkpoint}", "--sample=0"]
    command += [f"--{name}={getattr(options, name)}" for name in MODEL_OPTIONS]
    command += [f"--steps={last_step}", f"--report-every={options.report_every}"]
    command += [f"--learning-rate={LEARNING_RATE}"]
    environment = os.environ | {"FRIT_THREADS": str(options.threads)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    lines = re.findall(r"loss ([\d.]+) +([\d.]+) ms/step", result.stderr)
    return [(float(loss), float(milliseconds)) for loss, milliseconds in lines]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file to train on")
    parser.add_argument("--program", default="build/bin/train")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--reports", type=int, default=4, help="in a turn; the first is not timed")
    parser.add_argument("--report-every", type=int, default=10, help="steps in a report")
    parser.add_argument("--fused", action="store_true", help="give PyTorch its fused AdamW")
    for name, default in MODEL_OPTIONS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.reports < 2 or options.rounds < 1:
        parser.error("timing needs at least one round of two reports")
    return options


def main() -> int:
    options = parse_options()
    torch.set_num_threads(options.threads)
    gaps, frit_times, eager_times = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder) / "train.safetensors"
        train_example(checkpoint, 0, options)
        eager = Eager(checkpoint, options)
        print(" step  frit loss  PyTorch loss  frit ms  PyTorch ms")
        step = 0
        for _ in range(options.rounds):
            last_step = step + options.reports * options.report_every
            for report, (loss, time_taken) in enumerate(
                train_example(checkpoint, last_step, options)
            ):
                eager_loss, eager_time = eager.train(
                    range(step + 1, step + options.report_every + 1)
                )
                step += options.report_every
                print(
                    f"{step:5} {loss:10.4f} {eager_loss:13.4f} {time_taken:8.2f} {eager_time:11.2f}"
                )
                gaps.append(abs(loss - eager_loss))
                if report > 0:  # the first holds frit's compiles
                    frit_times.append(time_taken)
                    eager_times.append(eager_time)
    frit_time, eager_time = statistics.median(frit_times), statistics.median(eager_times)
    print(f"largest difference in loss: {max(gaps):.4f} (at most {LOSS_TOLERANCE})")
    print(
        f"median step: frit {frit_time:.2f} ms, PyTorch {eager_time:.2f} ms, "
        f"{eager_time / frit_time:.2f} times as fast (target {TARGET_RATIO})"
    )
    return 0 if all(gap <= LOSS_TOLERANCE for gap in gaps) else 1


if __name__ == "__main__":
    sys.exit(main())

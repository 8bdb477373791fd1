"""Compiles the benchmarks at their GPU sizes, and BERT's training step, and runs none of it.

The tensors are CPU tensors whose memory is never touched. With FRIT_DEBUG=cuda, frit prints the
kernels that a GPU would run for them.
"""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from gpu.build import build
from gpu.cases import BERT, CASES, DTYPES
from gpu.dumps import BEGINS, ENDS


class Unlaunched:
    """Stands in for the step that runs a program. It only allocates the outputs."""

    def __init__(
        self, *_: object, reads: Sequence[int], layouts: Sequence[int], first: int, **__: object
    ) -> None:
        self.reads = reads
        self._layouts = layouts
        self._first = first

    def run(self, values: list[Any]) -> None:
        for slot, layout in enumerate(self._layouts, self._first):
            shape, strides, dtype = values[layout]
            values[slot] = torch.empty_strided(shape, strides, dtype=dtype)


def compiled(function: Any) -> Any:
    return torch.compile(function, backend="frit", fullgraph=True, dynamic=False)


def trace_workload(name: str, dtype: torch.dtype) -> None:
    function, args = build(CASES[name], dtype, "meta")
    if isinstance(function, torch.nn.Module):
        function.to_empty(device="cpu")
    with torch.no_grad():
        compiled(function)(*(torch.empty_like(x, device="cpu") for x in args))


def trace_bert(dtype: torch.dtype) -> None:
    """BERT-base with dropout on 32 texts of 128 tokens: forward, backward and AdamW."""
    from transformers import BertConfig, BertForMaskedLM

    with torch.device("meta"):
        model = BertForMaskedLM(BertConfig())
    model.to_empty(device="cpu").train().tie_weights()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    def loss_of(tokens: Tensor, mask: Tensor, labels: Tensor) -> Any:
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            return model(tokens, attention_mask=mask, labels=labels).loss

    compiled(loss_of)(*(torch.empty(32, 128, dtype=torch.int64) for _ in range(3))).backward()
    # Autocast leaves the weights in float32, so the optimizer's kernels are the same.
    if dtype == torch.float32:
        torch.compile(optimizer.step, backend="frit")()


def trace(name: str, dtype: str) -> None:
    print(f"{BEGINS}{name}.{dtype}", file=sys.stderr, flush=True)
    torch.compiler.reset()
    try:
        if name == BERT:
            trace_bert(getattr(torch, dtype))
        else:
            trace_workload(name, getattr(torch, dtype))
        print(ENDS, file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*CASES, BERT])
    os.environ["FRIT_FALLBACK"] = "0"
    with mock.patch("frit.torch.runtime.compiler.launch", Unlaunched):
        for name in parser.parse_args().names:
            for dtype in DTYPES:
                trace(name, dtype)


if __name__ == "__main__":
    main()

"""The least work that a workload needs, and how fast this machine could do that."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from gpu.side_by_side import least_traffic

aten = torch.ops.aten


class _FlopCounter(TorchDispatchMode):
    """PyTorch's formulas for contractions, and one FLOP an element for pointwise ops and sums."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        packet = op.overloadpacket
        if packet is aten._scaled_dot_product_flash_attention_for_cpu:
            self.flops += _attention_flops(*args, **kwargs)
        elif packet in flop_registry:
            self.flops += flop_registry[packet](*args, **kwargs, out_val=result)
        elif torch.Tag.reduction in op.tags:
            self.flops += args[0].numel()
        elif torch.Tag.pointwise in op.tags and packet is not aten.clone:
            self.flops += result.numel()
        return result


def _attention_flops(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0, is_causal: bool = False, **_: Any
) -> int:
    rows, columns = q.shape[-2], k.shape[-2]
    scores = sum(min(row + 1, columns) for row in range(rows)) if is_causal else rows * columns
    return 2 * q.shape[:-2].numel() * scores * (q.shape[-1] + v.shape[-1])


def count_flops(function: Callable[..., Any], args: tuple[Tensor, ...]) -> int:
    counter = _FlopCounter()
    with counter:
        function(*(each.clone() for each in args))
    return counter.flops


def least_bytes(function: Callable[..., Any], args: tuple[Tensor, ...]) -> int:
    """Arguments and weights are read once, and results written once. A look-up table is not."""
    modules = function.modules() if isinstance(function, nn.Module) else []
    layers = [each for each in modules if not isinstance(each, nn.Embedding)]
    weights = {weight for layer in layers for weight in layer.parameters(recurse=False)}
    return least_traffic(function, args, torch.float32) + sum(each.nbytes for each in weights)


def copy_of(traffic: int) -> Callable[[], object]:
    """A copy that reads and writes so many bytes in all, and so fits in the same caches."""
    source = torch.rand(traffic // 8)
    target = torch.empty_like(source)
    return lambda: target.copy_(source)


def fma_peak(frit_bench: Path) -> float:
    """FLOP/s on PyTorch's number of threads, from the roofline of a row of frit_bench."""
    output = subprocess.run(
        [frit_bench, "--benchmark_filter=^matmul/500x", "--benchmark_format=json"],
        env=os.environ | {"FRIT_THREADS": str(torch.get_num_threads())},
        capture_output=True,
        check=True,
    ).stdout
    return float(json.loads(output)["benchmarks"][0]["roofline"]) * 1e9

"""A workload as ONNX models, which ONNX Runtime and OpenVINO both read."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

#: The first has GELU as one op, and the second attention too, which is not always faster.
OPSET, ATTENTION_OPSET = 20, 23

logging.getLogger("torch.onnx").setLevel(logging.ERROR)


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Tensor) -> Any:
        return self.function(*args)


def models(function: Callable[..., Any], args: tuple[Tensor, ...]) -> list[bytes]:
    """Each way to spell a workload that leaves its arguments as they are."""
    program = torch.export.export(_Module(function).eval(), args)
    attention = torch.ops.aten.scaled_dot_product_attention.default
    has_attention = any(node.target is attention for node in program.graph.nodes)
    opsets = (OPSET, ATTENTION_OPSET) if has_attention else (OPSET,)
    exported: list[Any] = [
        torch.onnx.export(program, opset_version=opset, verbose=False) for opset in opsets
    ]
    return [each.model_proto.SerializeToString() for each in exported]


def save_with_dynamic_axes(model: Any, x: Tensor, path: Path) -> None:
    """The input is named x. Its batch is dynamic, and for tokens so is its length."""
    axes = {0: "batch"} if x.is_floating_point() else {0: "batch", 1: "length"}
    example = (torch.cat([x, x]),)
    names: dict[str, Any] = {"input_names": ["x"], "dynamic_shapes": (axes,)}
    torch.onnx.export(model, example, path, opset_version=OPSET, verbose=False, **names)

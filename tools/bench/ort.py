"""Exports a workload to ONNX, and runs it in ONNX Runtime."""

# Only `make bench` installs ONNX Runtime.
# mypy: disable-error-code="import-not-found"

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import onnxruntime
import torch
from torch import Tensor

from bench.entry import Bound, Entry

#: The first has GELU as one op, and the second attention too, which is not always faster.
OPSET, ATTENTION_OPSET = 20, 23

logging.getLogger("torch.onnx").setLevel(logging.ERROR)


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Tensor) -> Any:
        return self.function(*args)


def entries(function: Callable[..., Any], args: tuple[Tensor, ...]) -> list[Entry]:
    """Each way to run a workload that leaves its arguments as they are."""
    program = torch.export.export(_Module(function).eval(), args)
    attention = torch.ops.aten.scaled_dot_product_attention.default
    has_attention = any(node.target is attention for node in program.graph.nodes)
    opsets = (OPSET, ATTENTION_OPSET) if has_attention else (OPSET,)
    result = function(*args)
    return [functools.partial(_bind, _session(program, opset), result) for opset in opsets]


def _session(program: torch.export.ExportedProgram, opset: int) -> Any:
    exported = torch.onnx.export(program, opset_version=opset, verbose=False)
    assert exported is not None
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    model = exported.model_proto.SerializeToString()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _bind(session: Any, like_result: Tensor, args: Sequence[Tensor]) -> Bound:
    copies = [each.clone() for each in args]
    result = torch.full(like_result.shape, torch.nan)
    binding = session.io_binding()
    for declared, tensor in zip(session.get_inputs(), copies, strict=True):
        binding.bind_input(declared.name, *_describe(tensor))
    binding.bind_output(session.get_outputs()[0].name, *_describe(result))

    def run() -> list[Tensor]:
        session.run_with_iobinding(binding)
        return [result, *copies]

    return Bound(run, run)


def _describe(tensor: Tensor) -> tuple[Any, ...]:
    return "cpu", 0, tensor.numpy().dtype, tuple(tensor.shape), tensor.data_ptr()

"""Runs a workload's ONNX model in ONNX Runtime."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor

from bench.entry import Bound, Entry


def entry(model: bytes, like_result: Tensor, in_int8: bool) -> Entry:
    if in_int8:
        model = _quantized(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return functools.partial(_bind, session, like_result)


def _quantized(model: bytes) -> bytes:
    """As in torchao, each column of weights has a scale, and look-up tables stay floats."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model)
        quantize_dynamic(source, target, ["MatMul"], per_channel=True, weight_type=QuantType.QInt8)
        return target.read_bytes()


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

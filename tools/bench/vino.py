"""Runs a workload's ONNX model in OpenVINO."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import openvino
import torch
from openvino import opset13 as ops
from torch import Tensor

from bench.entry import Bound, Entry

#: How many activations share a scale in an int8 product. The default of 32 is slower.
GROUP_SIZE = 128


def settings() -> dict[str, Any]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        # Otherwise it takes no more threads than there are whole cores.
        "ENABLE_HYPER_THREADING": True,
        # Otherwise it computes in bfloat16 on a CPU that can.
        "INFERENCE_PRECISION_HINT": "f32",
    }


def entry(model: bytes, in_int8: bool) -> Entry:
    core = openvino.Core()
    graph = core.read_model(model)
    chosen = settings()
    if in_int8:
        _compress_weights(graph)
        chosen["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = GROUP_SIZE
    return functools.partial(_bind, core.compile_model(graph, "CPU", chosen))


def _compress_weights(graph: Any) -> None:
    """Stores each product's weights as bytes. OpenVINO then quantizes its activations in each call.

    That is much faster than its run of the model that ONNX Runtime quantizes.
    """
    for product in graph.get_ops():
        if product.get_type_name() != "MatMul":
            continue
        weights = product.input_value(1).get_node()
        if weights.get_type_name() == "Constant":
            scales = np.abs(weights.data).max(0, keepdims=True) / 127
            levels, zeros = (
                ops.convert(ops.constant(each.astype(np.uint8)), "f32")
                for each in (np.round(weights.data / scales) + 128, np.full(scales.shape, 128))
            )
            decoded = ops.multiply(ops.subtract(levels, zeros), ops.constant(scales))
            product.input(1).replace_source_output(decoded.output(0))


def _bind(compiled: Any, args: Sequence[Tensor]) -> Bound:
    copies = [each.clone() for each in args]
    request = compiled.create_infer_request()
    for index, tensor in enumerate(copies):
        request.set_input_tensor(index, openvino.Tensor(tensor.numpy(), shared_memory=True))

    def observe() -> list[Tensor]:
        return [torch.from_numpy(request.infer()[0]), *copies]

    return Bound(functools.partial(request.infer, share_outputs=True), observe)

"""ONNX's standard backend interface. Unlike the session, it needs the `onnx` package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from frit.onnx.session import InferenceSession, get_available_providers


class Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list of them in the model's order, or a dictionary."""
        if not isinstance(inputs, Mapping):
            arrays = [inputs] if isinstance(inputs, np.ndarray | np.generic) else inputs
            inputs = dict(zip(self.session.input_dtypes, arrays, strict=True))
        names = [output.name for output in self.session.get_outputs()]
        return base.namedtupledict("Outputs", names)(*self.session.run(None, inputs))


def supports_device(device: str) -> bool:
    return f"{device.partition(':')[0]}ExecutionProvider" in get_available_providers()


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
    kind, _, ordinal = device.partition(":")
    provider = f"{kind}ExecutionProvider", {"device_id": ordinal or 0}
    return Prepared(InferenceSession(model.SerializeToString(), providers=[provider]))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    declare = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [node],
        "node",
        [
            declare(n, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feed.items()
        ],
        # A session does not hold an output to its declared type.
        [declare(name, onnx.TensorProto.FLOAT, None) for name in node.output if name],
    )
    opset = onnx.helper.make_opsetid(
        "", kwargs.get("opset_version", onnx.defs.onnx_opset_version())
    )
    return run_model(onnx.helper.make_model(graph, opset_imports=[opset]), feed, device)

"""A loaded model, with the methods and arguments of ONNX Runtime's session."""

import dataclasses
import enum
import importlib
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frit import _native as native
from frit._native import DType, Error

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DTYPES = {dtype.name.lower(): dtype for dtype in DType}
_TYPE_NAMES = {DType.Float32: "float", DType.Float64: "double"}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """frit always optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class RunOptions:
    """It has no effect."""


@dataclasses.dataclass
class SessionOptions:
    """Only the first has an effect. ONNX Runtime's other attributes may be set too."""

    #: 0 leaves it to `FRIT_THREADS`, or else takes all cores.
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    def add_session_config_entry(self, key: str, value: str) -> None:
        """ONNX Runtime's entries tune parts of it that frit does not have."""


@dataclasses.dataclass(frozen=True)
class NodeArg:
    name: str
    #: Such as "tensor(float)".
    type: str
    #: For each axis a number, a name, or None.
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_CUDA, _CPU] if native.cuda_device_count() > 0 else [_CPU]


def get_device() -> str:
    return "GPU" if _CUDA in get_available_providers() else "CPU"


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype == DType.BFloat16:
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    return np.dtype(dtype.name.lower())


def _device_of(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]) -> int | None:
    """The ordinal of the first provider that there is, if that is a GPU."""
    for index, provider in enumerate(providers):
        name, settings = (provider, {}) if isinstance(provider, str) else provider
        if name == _CPU:
            break
        if name in get_available_providers():
            return int((options[index] if index < len(options) else settings).get("device_id", 0))
        warnings.warn(f"frit: the provider {name!r} is not available", stacklevel=3)
    return None


def _described(port: native.OnnxPort) -> NodeArg:
    name = _TYPE_NAMES.get(port.dtype, port.dtype.name.lower())
    shape = [None if extent == "" else extent for extent in port.shape or []]
    return NodeArg(port.name, f"tensor({name})", shape)


class InferenceSession:
    """Threads may share one."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **unused: Any,
    ) -> None:
        self._gpu = _device_of(providers or [], provider_options or [])
        device = native.Device.cpu() if self._gpu is None else native.Device.cuda(self._gpu)
        threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        if isinstance(path_or_bytes, bytes):
            self._model = native.OnnxModel.parse(path_or_bytes, device, threads)
        else:
            self._model = native.OnnxModel.load(os.fsencode(path_or_bytes), device, threads)
        self.input_dtypes = {port.name: numpy_dtype(port.dtype) for port in self._model.inputs()}
        self._output_names = [port.name for port in self._model.outputs()]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_described, self._model.inputs()))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_described, self._model.outputs()))

    def get_providers(self) -> list[str]:
        return [_CPU] if self._gpu is None else [_CUDA, _CPU]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.metadata())

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """With no names it gives all the outputs, in the model's order."""
        for name in output_names or []:
            if name not in self._output_names:
                raise Error(
                    f"frit: the output {name!r} is unknown: the model gives {self._output_names}"
                )
        outputs = self._model.run(self._as_bytes(input_feed))
        chosen = map(outputs.__getitem__, output_names or self._output_names)
        return [data.view(numpy_dtype(dtype)).reshape(shape) for data, dtype, shape in chosen]

    def explain(self, input_feed: Mapping[str, Any]) -> str:
        """Runs the model, and describes the kernels and the buffers of its programs."""
        return self._model.explain(self._as_bytes(input_feed))

    def _as_bytes(self, input_feed: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {}
        for name, value in input_feed.items():
            # A list has no dtype of its own.
            x = np.asarray(value, None if hasattr(value, "dtype") else self.input_dtypes.get(name))
            if (dtype := _DTYPES.get(x.dtype.name)) is None:
                raise Error(f"frit: the input {name!r} is {x.dtype}, which frit lacks")
            dense = np.ascontiguousarray(x, x.dtype.newbyteorder("="))
            inputs[name] = dense.reshape(-1).view(np.uint8), dtype, x.shape
        return inputs

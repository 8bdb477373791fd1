"""Runs graphs that were traced on CUDA tensors on frit's simulator, which PyTorch cannot use.

A stand-in for a CUDA tensor is a CPU tensor with a mirror in the simulator's memory. PyTorch's ops
work on the former. frit is given the address of the latter, so its kernels can read nothing else.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx
from torch._functorch.aot_autograd import aot_function
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

import frit
from frit.torch import internals
from frit.torch.cache.code import Recipe
from frit.torch.frontend.decompositions import decompositions
from frit.torch.runtime import compiler, plan

FOLDER = Path(frit.__file__).parents[2] / "simulator"
CUDA = torch.device("cuda", 0)

_NON_BLOCKING = 1
_Pointer = ctypes.c_void_p


class Driver:
    """Its stream does not wait for the default stream."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(FOLDER / "libcuda.so.1"))
        self._context, self.stream, self._pool = _Pointer(), _Pointer(), _Pointer()
        assert self._library.cuInit(0) == 0
        assert self._library.cuDevicePrimaryCtxRetain(ctypes.byref(self._context), 0) == 0
        self._call("cuStreamCreate", ctypes.byref(self.stream), _NON_BLOCKING)
        pinned_on_device_0 = (ctypes.c_int * 22)(1, 0, 1, 0)
        self._call("cuMemPoolCreate", ctypes.byref(self._pool), pinned_on_device_0)

    def _call(self, name: str, *args: Any) -> None:
        """frit calls the allocator during a run, and must find its context current afterwards."""
        previous = _Pointer()
        assert self._library.cuCtxGetCurrent(ctypes.byref(previous)) == 0
        assert self._library.cuCtxSetCurrent(self._context) == 0
        assert self._library[name](*args) == 0, name
        assert self._library.cuCtxSetCurrent(previous) == 0

    def allocate(self, size: int) -> int:
        address = _Pointer()
        bytes_ = ctypes.c_size_t(size)
        self._call(
            "cuMemAllocFromPoolAsync", ctypes.byref(address), bytes_, self._pool, self.stream
        )
        return address.value or 0

    def upload(self, storage: torch.UntypedStorage, address: int) -> None:
        size = ctypes.c_size_t(storage.nbytes())
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyHtoD_v2", _Pointer(address), _Pointer(storage.data_ptr()), size)
        self._call("cuCtxSynchronize")

    def download(self, storage: torch.UntypedStorage, address: int) -> None:
        """It misses the work of any other stream."""
        copy = _Pointer(storage.data_ptr()), _Pointer(address), ctypes.c_size_t(storage.nbytes())
        self._call("cuMemcpyDtoHAsync_v2", *copy, self.stream)
        self._call("cuStreamSynchronize", self.stream)


class SimulatedGpu(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._driver = Driver()
        self._mirrors: dict[int, tuple[torch.UntypedStorage, int]] = {}
        self._lent: list[tuple[torch.UntypedStorage, int]] = []
        #: An allocation of more bytes fails.
        self.largest = 2**30

    def put(self, x: Tensor) -> Tensor:
        storage = x.untyped_storage()
        if storage.nbytes() > self.largest:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if storage.nbytes() and not self.holds(x):
            self._mirrors[storage.data_ptr()] = storage, self._driver.allocate(storage.nbytes())
        return x

    def holds(self, x: object) -> bool:
        return isinstance(x, Tensor) and x.untyped_storage().data_ptr() in self._mirrors

    def compile(
        self, function: Callable[..., Any], *args: Tensor, dynamic: bool = False, **recipe: Any
    ) -> Any:
        """Takes tensors that are on the CPU or were `put`, and gives a function of such tensors."""
        graphs = []

        def keep(graph: fx.GraphModule, _: object) -> fx.GraphModule:
            graphs.append((graph, internals.mutated_inputs(graph)))
            return graph

        with FakeTensorMode(shape_env=ShapeEnv()) as mode:
            fakes = [mode.from_tensor(x, static_shapes=not dynamic) for x in args]
            fakes = [
                x.to(CUDA) if self.holds(real) else x for x, real in zip(fakes, args, strict=True)
            ]
            settings = {"decompositions": decompositions(), "keep_inference_input_mutations": True}
            aot_function(function, keep, **settings)(*fakes)
        ((graph, mutated),) = graphs
        compiled = Recipe(mutated=mutated, **recipe).compile(graph)

        def run(*args: Tensor) -> Sequence[Any]:
            with self._standing_in():
                return compiled(list(args))

        return run

    @contextlib.contextmanager
    def _standing_in(self) -> Iterator[None]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            command = plan.launch(*args, **kwargs)
            return mock.Mock(reads=command.reads, run=lambda values: self._run(command, values))

        stream = self._driver.stream.value
        with (
            mock.patch.object(compiler, "launch", launch),
            mock.patch.object(internals, "current_stream", lambda _: stream),
            self,
        ):
            yield

    def _run(self, command: plan.Command, values: plan.Values) -> None:
        self._lent.clear()
        command.run(values)
        for storage, mirror in self._lent:
            self._driver.download(storage, mirror)

    def _lend(self, x: Tensor) -> int:
        storage, mirror = self._mirrors[x.untyped_storage().data_ptr()]
        self._driver.upload(storage, mirror)
        self._lent.append((storage, mirror))
        return mirror + x.storage_offset() * x.element_size()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function is Tensor.data_ptr and self.holds(args[0]):
            return self._lend(args[0])
        if function == Tensor.device.__get__ and self.holds(args[0]):
            return CUDA
        first = next((each for each in tree_leaves(args) if isinstance(each, Tensor)), None)
        is_for_gpu = self.holds(first)
        if (device := kwargs.get("device")) is not None:
            is_for_gpu, kwargs["device"] = torch.device(device).type == "cuda", "cpu"
        result = function(*args, **kwargs)
        return tree_map_only(Tensor, self.put, result) if is_for_gpu else result

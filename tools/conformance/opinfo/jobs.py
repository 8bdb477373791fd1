"""An OpInfo in one mode: its samples, and what a run of them shows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map_only

from conformance.opinfo.results import DTYPES

SEED = 0

#: A sample's outputs, its inputs afterwards and their gradients, by labels such as "output 0".
Observation = dict[str, Any]

#: Calls an op with each pair of args and kwargs.
Caller = Callable[[list[Any]], list[Any]]


@dataclass(frozen=True)
class Job:
    op: Any
    mode: str

    @property
    def name(self) -> str:
        return str(self.op.full_name)

    @property
    def dtype(self) -> torch.dtype:
        name = self.mode.removesuffix("_gradient")
        dtype: torch.dtype = getattr(torch, name if name in DTYPES else "float32")
        return dtype

    @property
    def has_gradients(self) -> bool:
        return self.mode.endswith("gradient")

    @property
    def is_dynamic(self) -> bool:
        return self.mode.startswith("dynamic")

    @property
    def exists(self) -> bool:
        """Whether eager PyTorch supports the op in this mode on the CPU."""
        if self.mode == "errors":
            return self.op.error_inputs_func is not None
        if self.has_gradients and self.dtype not in self.op.supported_backward_dtypes("cpu"):
            return False
        return bool(self.op.supports_dtype(self.dtype, "cpu"))

    def samples(self, count: int | None, first: bool) -> list[Any]:
        """By default the middles of equal parts of the list, which often starts with 0-d cases."""
        torch.default_generator.manual_seed(SEED)
        if self.mode == "errors":
            return [each.sample_input for each in self.op.error_inputs_func(self.op, "cpu")]
        every = list(self.op.sample_inputs_func(self.op, "cpu", self.dtype, self.has_gradients))
        if count is None or first:
            return every[:count]
        return [every[at] for at in spread(len(every), count)]


def spread(length: int, count: int) -> list[int]:
    """The middles of `count` equal parts of a list, or all of a shorter one."""
    count = min(count, length)
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def all_jobs(modes: Sequence[str]) -> Iterator[Job]:
    for op in common_methods_invocations.op_db:
        if not op.name.startswith("jiterator"):  # These claim CPU dtypes, but run only on CUDA.
            yield from (job for mode in modes if (job := Job(op, mode)).exists)


def chosen_jobs(modes: Sequence[str], patterns: Sequence[str]) -> list[Job]:
    jobs = [job for job in all_jobs(modes) if any(fnmatchcase(job.name, p) for p in patterns)]
    if not jobs:
        raise SystemExit(f"no OpInfo matches {' '.join(patterns)}")
    return jobs


def without_inner_seeds() -> AbstractContextManager[Any]:
    """Random OpInfos set a seed inside the op, which Dynamo cannot trace."""
    return mock.patch.object(
        common_methods_invocations, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k)
    )


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def arguments_of(sample: Any, gradients: bool, widen: bool) -> Any:
    """A copy for one run, with the same strides, offsets and shared storage unless widened."""
    copies: dict[int, Any] = {}
    detached = []  # deepcopy knows objects by address, so they must outlive it.

    def duplicate(tensor: Tensor) -> Tensor:
        detached.append(tensor.detach())
        is_dense = tensor.layout == torch.strided
        twin = copy.deepcopy(detached[-1], copies) if is_dense else detached[-1].clone()
        if widen and twin.is_floating_point():
            twin = twin.double()
        return twin.requires_grad_(gradients and tensor.requires_grad)

    return tree_map_only(Tensor, duplicate, ((sample.input, *sample.args), sample.kwargs))


def backpropagate(samples: Sequence[Any], results: Sequence[Any]) -> None:
    outputs, weights = [], []
    for sample, result in zip(samples, results, strict=True):
        generator = torch.Generator().manual_seed(SEED)
        # A sample says which function of its outputs has a gradient, such as an SVD without signs.
        for output in tensors_in(sample.output_process_fn_grad(result)):
            if output.requires_grad:
                outputs.append(output)
                weights.append(
                    (torch.rand(output.shape, generator=generator) + 0.5).to(output.dtype)
                )
    torch.autograd.backward(outputs, weights)


def observation(result: Any, arguments: Any) -> Observation:
    inputs = tensors_in(arguments)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    seen = {"output": tree_leaves(result), "input": inputs, "gradient": gradients}
    return {f"{kind} {n}": item for kind, items in seen.items() for n, item in enumerate(items)}


def caller(job: Job, backend: Any = None, fullgraph: bool = True) -> Caller:
    """Makes its calls eagerly, or as one graph, since much of a compile's cost is fixed."""
    op = job.op.get_op()

    def call_each(calls: list[Any]) -> list[Any]:
        return [op(*args, **kwargs) for args, kwargs in calls]

    if backend is None:
        return call_each
    torch.compiler.reset()
    return torch.compile(call_each, backend=backend, fullgraph=fullgraph, dynamic=job.is_dynamic)


def observe(
    job: Job,
    samples: Sequence[Any],
    run: Caller | None = None,
    *,
    widen: bool = False,
    seed: int = SEED,
) -> list[Observation]:
    """Runs copies of the samples, by default eagerly."""
    calls = [arguments_of(sample, job.has_gradients, widen) for sample in samples]
    torch.default_generator.manual_seed(seed)
    results = (run or caller(job))(calls)
    if job.has_gradients:
        backpropagate(samples, results)
    return list(map(observation, results, calls))

"""Traces a graph again for each way in which its mutated inputs overlap others.

AOTAutograd merges inputs that overlap into one, and builds their offsets into the graph. Dynamo
guards neither those offsets nor that separate inputs stay separate.
"""

import collections
import dataclasses
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd.graph import increment_version

from frit.torch import internals
from frit.torch.frontend.calls import Function
from frit.torch.frontend.eager import eagerly
from frit.torch.frontend.overlap import OverlapError
from frit.torch.frontend.writes import UntraceableError, check_written_input

_MOST_TRACES = 64


@dataclasses.dataclass(frozen=True)
class Traced:
    function: Function
    mutates: bool
    #: Whether inputs were merged, which makes it right for one placement of them alone.
    merges: bool


Trace = Callable[[Sequence[Any]], Traced]


def following_overlaps(first: Traced | None, module: fx.GraphModule, trace: Trace) -> Function:
    """There is no first trace if the inputs of the first call had none."""
    retraced = _Retraced(module, trace)
    if first is None or first.merges:
        return retraced.run
    # Dynamo is switched off around whatever a backend returns, and once is enough.
    compiled = internals.innermost_fn(first.function)

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OverlapError:
            pass
        return retraced.run(*arguments)

    return call


def sharing_storage(arguments: Sequence[Any]) -> list[torch.Tensor]:
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    counts = collections.Counter(map(internals.storage_id, tensors))
    return [x for x in tensors if counts[internals.storage_id(x)] > 1]


def check_merge(forward: fx.GraphModule, arguments: Sequence[Any]) -> None:
    """Merging forgets the tokens of effects, and passes gradients to the merged input, if any."""
    if any(node.target is internals.with_effects for node in forward.graph.nodes):
        raise UntraceableError("it writes to inputs that share memory, and has a side effect")
    if any(x.requires_grad for x in sharing_storage(arguments)):
        raise UntraceableError("it writes to inputs that share memory, and one needs a gradient")
    for x in sharing_storage(arguments):
        check_written_input(x)


def counting_versions(
    function: Function, arguments: Sequence[Any], merged: Sequence[int]
) -> Function:
    """A new tensor on the storage of the inputs at `merged` takes the writes, and their count."""
    storages = {internals.storage_id(arguments[at]) for at in merged}
    written = [
        at
        for at, x in enumerate(arguments)
        if isinstance(x, torch.Tensor) and internals.storage_id(x) in storages
    ]

    def call(*arguments: Any) -> Any:
        increment_version([arguments[at] for at in written])
        return function(*arguments)

    return call


def _layout(x: torch.Tensor | None) -> Hashable:
    return None if x is None else (x.shape, x.stride(), x.storage_offset())


def _placement(arguments: Sequence[Any]) -> Hashable:
    """All that a trace with fixed sizes assumes, beyond what Dynamo guards."""
    storages = {
        index: each.untyped_storage()
        for index, each in enumerate(arguments)
        if isinstance(each, torch.Tensor) and each.layout == torch.strided
    }
    sharers = collections.defaultdict(list)
    for index, storage in storages.items():
        sharers[id(storage)].append(index)

    def describe(index: int, x: Any) -> Hashable:
        if index not in storages:
            return x if isinstance(x, (int, float)) else None
        first, *others = sharers[id(storages[index])]
        if not others:
            return x.shape, x.stride()
        return first, storages[index].nbytes(), _layout(x), _layout(internals.base_of(x))

    return tuple(describe(index, each) for index, each in enumerate(arguments))


class _Retraced:
    def __init__(self, module: fx.GraphModule, trace: Trace) -> None:
        self._module = module
        self._trace = trace
        self._functions: dict[Hashable, Function] = {}
        self._lock = threading.Lock()
        # Only the program as the user wrote it has the order of its reads and writes.
        self._run_eagerly = eagerly(
            module,
            "an input that it mutates shares memory with another input, but not its storage",
        )

    def run(self, *arguments: Any) -> Any:
        try:
            return self._function_for(arguments)(*arguments)
        except OverlapError:  # As through NumPy.
            pass
        return self._run_eagerly(*arguments)

    def _function_for(self, arguments: Sequence[Any]) -> Function:
        key = _placement(arguments)
        with self._lock:
            if key not in self._functions:
                if len(self._functions) >= _MOST_TRACES:
                    del self._functions[next(iter(self._functions))]
                self._functions[key] = self._traced_for(arguments)
            return self._functions[key]

    def _traced_for(self, arguments: Sequence[Any]) -> Function:
        try:
            with internals.tracing_fixed_sizes():
                return self._trace(arguments).function
        except UntraceableError as error:
            return eagerly(self._module, error.reason)

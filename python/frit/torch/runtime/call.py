"""What AOTAutograd calls: a graph that compiles itself at its first call."""

import copy
import functools
import os
import threading
from collections.abc import Collection, Sequence
from typing import Any

from torch import are_deterministic_algorithms_enabled, fx

from frit.torch import nodes
from frit.torch.frontend.eager import eagerly
from frit.torch.internals import is_opaque, mark_boxed
from frit.torch.runtime import devices, threads
from frit.torch.runtime.compiler import compile_graph
from frit.torch.runtime.pairing import PairedPlan, conjugating_lazily, paired
from frit.torch.runtime.plan import Plan
from frit.torch.shapes.specialize import compile_generally
from frit.torch.shapes.symbols import Number, Symbols

#: For a graph that is compiled for each value of some size. Enough for the lengths met in
#: generating a long text, at some megabytes each for a large model.
_MOST_PLANS = 256


class _Plans(dict[tuple[tuple[Number | None, ...], int], Plan | PairedPlan]):
    """One for each value of the pinned symbols, and of PyTorch's flags for determinism and TF32."""

    def __init__(self, symbols: Symbols, pinned: set[Any]) -> None:
        self.pinned = pinned
        self.key_of = symbols.key(pinned)


class CompiledGraph:
    def __init__(
        self,
        module: fx.GraphModule,
        *,
        mutated_inputs: Collection[int] = (),
        is_unguarded: bool = False,
        has_backward: bool = False,
    ) -> None:
        self._module = module
        self._paired = paired(module)
        real = self._paired.module if self._paired else module
        self._compile_for = functools.partial(
            compile_graph,
            real,
            mutated_inputs=mutated_inputs,
            is_unguarded=is_unguarded,
            has_backward=has_backward,
        )
        self._is_unguarded = is_unguarded
        self._run_eagerly = eagerly(module, "an input is fake, or has no memory of its own")
        self._symbols = Symbols(real.graph, is_unguarded)
        self._read_sizes = (
            self._paired.reader(self._symbols) if self._paired else self._symbols.read
        )
        self._plans = _Plans(self._symbols, set())
        #: By process, since a forked child may inherit one that another thread holds.
        self._locks: dict[int, threading.Lock] = {}
        mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        sizes, plans = self._read_sizes(arguments), self._plans
        flags = are_deterministic_algorithms_enabled() + (
            2 if self._is_unguarded and devices.allows_tf32() else 0
        )
        plan = plans.get((plans.key_of(*sizes), flags))
        if plan is not None:
            return plan.run(arguments, sizes)
        # Dynamo guards the kinds of a forward graph's inputs, so one with a plan has none of these.
        if not self._is_unguarded and any(map(is_opaque, arguments)):
            results: Sequence[Any] = self._run_eagerly(*arguments)
            return results
        with conjugating_lazily(self._module):
            return self._compile(sizes, flags).run(arguments, sizes)

    def _compile(self, sizes: tuple[Number, ...], flags: int) -> Plan | PairedPlan:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            key = self._plans.key_of(*sizes)
            if (key, flags) in self._plans:
                return self._plans[key, flags]
            threads.follow_torch()
            values = dict(zip(self._symbols.all, sizes, strict=True))
            pinned = {each for each, part in zip(values, key, strict=True) if part is not None}
            real, added = compile_generally(self._compile_for, self._symbols, values, pinned)
            plan = PairedPlan(real, self._paired) if self._paired else real
            if added:
                self._plans = _Plans(self._symbols, self._plans.pinned | added)
            elif len(self._plans) >= _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[self._plans.key_of(*sizes), flags] = plan
            return plan


class BackwardGraph:
    """Nothing guards its inputs. PyTorch runs what depends on one that kernels cannot read."""

    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._graphs: dict[tuple[int, ...], CompiledGraph] = {}
        self._graphs[()] = CompiledGraph(module, is_unguarded=True)
        mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        opaque = tuple(index for index, each in enumerate(arguments) if is_opaque(each))
        if opaque not in self._graphs:
            self._graphs[opaque] = CompiledGraph(self._marked(opaque), is_unguarded=True)
        return self._graphs[opaque](arguments)

    def _marked(self, opaque: Sequence[int]) -> fx.GraphModule:
        graph = copy.deepcopy(self._module.graph)
        inputs = graph.find_nodes(op="placeholder")
        for index in opaque:
            nodes.mark_opaque(inputs[index])
        for node in graph.nodes:
            if any(map(nodes.is_opaque, node.all_input_nodes)):
                nodes.mark_opaque(node)
        return fx.GraphModule(self._module, graph)

"""What AOTAutograd calls: a graph that compiles itself for each set of sizes that it meets."""

import functools
import threading
from collections.abc import Collection, Sequence
from typing import Any

from torch import fx

from frit import threads
from frit.compiler import compile_graph
from frit.internals import mark_boxed
from frit.plan import Plan
from frit.sizes import Number, Symbols

#: Enough for the lengths met in generating a long text, at some megabytes each for a large model.
_MOST_PLANS = 256


class CompiledGraph:
    def __init__(
        self,
        module: fx.GraphModule,
        *,
        mutated_inputs: Collection[int] = (),
        is_backward: bool = False,
    ) -> None:
        self._compile_for = functools.partial(
            compile_graph, module, mutated_inputs=mutated_inputs, is_backward=is_backward
        )
        self._symbols = Symbols(module.graph.find_nodes(op="placeholder"), is_backward)
        self._plans: dict[tuple[Number, ...], Plan] = {}
        self._lock = threading.Lock()
        mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        sizes = self._symbols.read(arguments) if self._symbols.exist else ()
        return (self._plans.get(sizes) or self._compile(sizes)).run(arguments)

    def _compile(self, sizes: tuple[Number, ...]) -> Plan:
        with self._lock:
            if sizes not in self._plans:
                threads.follow_torch()
                if len(self._plans) >= _MOST_PLANS:
                    del self._plans[next(iter(self._plans))]
                self._plans[sizes] = self._compile_for(self._symbols.bind(sizes))
            return self._plans[sizes]

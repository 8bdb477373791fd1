"""What AOTAutograd calls: a graph that compiles itself at its first call."""

import functools
import os
import threading
from collections.abc import Collection, Sequence
from typing import Any

from torch import fx

from frit import threads
from frit.compiler import compile_graph
from frit.internals import mark_boxed
from frit.plan import Plan
from frit.specialize import compile_generally
from frit.symbols import Number, Symbols

#: For a graph that is compiled for each value of some size. Enough for the lengths met in
#: generating a long text, at some megabytes each for a large model.
_MOST_PLANS = 256


class _Plans(dict[tuple[Number | None, ...], Plan]):
    """One for each value of the pinned symbols, so only one if there are none."""

    def __init__(self, symbols: Symbols, pinned: set[Any]) -> None:
        self.pinned = pinned
        self.key_of = symbols.key(pinned)


class CompiledGraph:
    def __init__(
        self,
        module: fx.GraphModule,
        *,
        mutated_inputs: Collection[int] = (),
        is_backward: bool = False,
        has_backward: bool = False,
    ) -> None:
        self._compile_for = functools.partial(
            compile_graph,
            module,
            mutated_inputs=mutated_inputs,
            is_backward=is_backward,
            has_backward=has_backward,
        )
        self._symbols = Symbols(module.graph.find_nodes(op="placeholder"), is_backward)
        self._plans = _Plans(self._symbols, set())
        #: By process, since a forked child may inherit one that another thread holds.
        self._locks: dict[int, threading.Lock] = {}
        mark_boxed(self)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        sizes, plans = self._symbols.read(arguments), self._plans
        return (plans.get(plans.key_of(*sizes)) or self._compile(sizes)).run(arguments, sizes)

    def _compile(self, sizes: tuple[Number, ...]) -> Plan:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            key = self._plans.key_of(*sizes)
            if key in self._plans:
                return self._plans[key]
            threads.follow_torch()
            values = dict(zip(self._symbols.all, sizes, strict=True))
            pinned = {each for each, part in zip(values, key, strict=True) if part is not None}
            plan, added = compile_generally(self._compile_for, self._symbols, values, pinned)
            if added:
                self._plans = _Plans(self._symbols, self._plans.pinned | added)
            elif len(self._plans) >= _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[self._plans.key_of(*sizes)] = plan
            return plan

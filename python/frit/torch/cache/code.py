"""A compiled graph in the form that AOTAutograd saves: the graph itself, and how to compile it.

Its kernels are not saved with it. They come from frit's own cache, at the first call.
"""

import contextvars
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from frit._native import Error
from frit.torch import internals, lowerings, nodes
from frit.torch.cache import graphs, private
from frit.torch.cache.fingerprint import fingerprint
from frit.torch.frontend.freezing import FrozenGraph
from frit.torch.runtime.call import BackwardGraph, CompiledGraph

Boxed = Callable[[list[Any]], Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that tracing has learnt of a graph, beyond the graph."""

    is_backward: bool = False
    has_backward: bool = False
    reduces_overhead: bool = False
    mutated: Sequence[int] = ()
    #: Whether inputs that overlap were merged into one.
    merges: bool = False
    #: How many inputs and results of a forward graph only order its side effects.
    tokens: int = 0
    #: The inputs that may be frozen. None without freezing.
    static: Sequence[int] | None = None

    def compile(self, graph: fx.GraphModule) -> Boxed:
        for node in graph.graph.nodes if self.reduces_overhead else ():
            nodes.mark_unwaited(node)
        if self.is_backward:
            return BackwardGraph(graph)
        if self.static is not None:
            return FrozenGraph(graph, set(self.static) - set(self.mutated), self._compile_forward)
        return self._compile_forward(graph)

    def _compile_forward(self, graph: fx.GraphModule) -> CompiledGraph:
        return CompiledGraph(graph, mutated_inputs=self.mutated, has_backward=self.has_backward)


#: Is told of each recipe that AOTAutograd loads, in place of calling the backend's compilers.
on_load: contextvars.ContextVar[Callable[[Recipe], None]] = contextvars.ContextVar("on_load")


def _with_tokens(function: Boxed, input_count: int, arguments: list[Any]) -> Sequence[Any]:
    """AOTAutograd passes them to a graph that it has traced, but not to one that it has loaded."""
    missing = input_count - len(arguments)
    arguments[:0] = [None] * missing
    return function(arguments)[missing:]


class Code(private.OutputCode):
    def __init__(self, graph: fx.GraphModule, recipe: Recipe, key: str) -> None:
        self._function = recipe.compile(graph)
        self._graph = graph
        self._recipe = recipe
        #: By which a file is known to be in the right folder.
        self._key = key
        self._data: bytes | None = None
        self._fingerprint = fingerprint()
        internals.mark_boxed(self)

    # Unlike a method, it adds no Python frame to a call.
    __call__: Any = property(operator.attrgetter("_function"))

    def __getstate__(self) -> dict[str, Any]:
        self._data = self._data or graphs.dumps(self._graph)
        return {name: x for name, x in vars(self).items() if name not in ("_function", "_graph")}

    def prepare_for_serialization(self) -> None:
        """Pickling leaves out what cannot be saved."""

    def post_compile(self, *_: Any, **__: Any) -> None:
        """AOTAutograd calls it on what it has unpickled."""
        if self._fingerprint is None or self._fingerprint != fingerprint():
            raise Error("frit: the code was saved by another frit or PyTorch. Compile it again.")
        assert self._data is not None
        lowerings.load()
        graph = graphs.loads(self._data)
        self._function = self._recipe.compile(graph)
        if self._recipe.tokens:
            count = len(graph.graph.find_nodes(op="placeholder"))
            self._function = functools.partial(_with_tokens, self._function, count)
        on_load.get(lambda _: None)(self._recipe)

"""Lowers consecutive nodes to one frit program."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from frit import _native as native
from frit import nodes, registry
from frit.meta import Meta, Unsupported
from frit.sizes import Sizes
from frit.source import source_of


class Region:
    """Lazy frit tensors for nodes. `slots` holds the nodes whose values will be in memory."""

    def __init__(
        self,
        sizes: Sizes,
        numbers: Mapping[fx.Node, Any],
        slots: Mapping[fx.Node, int],
        seed_slot: Callable[[], int],
        draws: Mapping[fx.Node, int],
    ) -> None:
        self._sizes = sizes
        self._numbers = numbers
        self._slots = slots
        self._seed_slot = seed_slot
        self._draws = draws
        self._inputs: dict[int, tuple[native.Tensor, Meta]] = {}
        self.values: dict[fx.Node, Any] = {}

    @property
    def inputs(self) -> dict[int, Meta]:
        """The slot of each input of the program, and the layout that it must have."""
        return {slot: meta for slot, (_, meta) in self._inputs.items()}

    def value(self, node: fx.Node) -> Any:
        """Lowers the node if need be. Raises Unsupported if frit cannot compute or read it."""
        if node in self._numbers:
            return self._numbers[node]
        if node not in self.values:
            if node in self._slots:
                return self._input(self._slots[node], self._sizes.meta(node))
            self.values[node] = self._lower(node)
        return self.values[node]

    def compile(self, outputs: Sequence[fx.Node], stores: Sequence[fx.Node]) -> native.Program:
        results = [(self.value(node), self._sizes.meta(node).strides) for node in outputs]
        writes = [(self.value(nodes.first_operand(node)), self.value(node)) for node in stores]
        inputs = [(placeholder, meta.strides) for placeholder, meta in self._inputs.values()]
        # A held tensor that needs no input, such as a mask, would be computed now and kept.
        self.values.clear()
        return native.Program(inputs, results, writes)

    def _input(self, slot: int, meta: object) -> native.Tensor:
        if not isinstance(meta, Meta):
            raise Unsupported("an operand is not a tensor, and is known only at run time")
        if slot not in self._inputs:
            self._inputs[slot] = (native.placeholder(meta.shape, meta.dtype), meta)
        return self._inputs[slot][0]

    def _key(self, node: fx.Node) -> native.Tensor:
        seed = self._input(self._seed_slot(), Meta((), native.DType.Int64, (), 0))
        # Read from memory, so that the kernels of equal layers are equal.
        return seed + native.reshape(native.tensor([self._draws[node]]), [])

    def _metas(self, node: fx.Node) -> Sequence[Any]:
        args, kwargs = nodes.map_arguments(node, self._sizes.meta)
        return registry.normalize(node.target, args, kwargs)[0]

    def _lower(self, node: fx.Node) -> Any:
        if nodes.is_getitem(node):
            return self.value(nodes.first_operand(node))[node.args[1]]
        if not (registry.has_lowering(node.target) or nodes.is_store(node)):
            raise Unsupported("frit has no lowering for it")
        out = self._sizes.meta(node)
        if out is None and node.users:
            raise Unsupported("PyTorch did not record the shape of its result")
        args, kwargs = nodes.map_arguments(node, self.value)

        def build() -> Any:
            if nodes.is_store(node):
                return _checked(native.expand(args[1], out.shape), out)
            metas = functools.partial(self._metas, node)
            key = functools.partial(self._key, node)
            result = registry.lower(
                node.target, args, kwargs, out=lambda: out, metas=metas, key=key
            )
            return _checked(result, out)

        name, source = nodes.name_of(node), source_of(node)
        try:
            return native.with_label(build, nodes.label_of(node), source)
        except native.Error as error:
            raise type(error)(f"{error}\nwhile compiling {name} ({source})") from None


def _checked(result: Any, out: Any) -> Any:
    """What a lowering returned, in the dtypes that PyTorch expects."""
    if out is None or result is None:
        return None
    if isinstance(out, list):
        return [_checked(*pair) for pair in zip(result, out, strict=True)]
    if result.shape != out.shape:
        raise native.InternalError(
            f"frit: a lowering gave shape {list(result.shape)} in place of {list(out.shape)}"
        )
    return result.to(out.dtype)

"""Lowers nodes of one device to one frit program."""

import functools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from frit import _native as native
from frit.torch import nodes, registry
from frit.torch.runtime import devices
from frit.torch.shapes.meta import Meta, Unsupported, Varying
from frit.torch.shapes.sizes import Sizes
from frit.torch.shapes.symbols import is_number
from frit.torch.source import source_of


class NeedsNumbers(Exception):  # noqa: N818
    """A node, or else a whole program, failed. It may succeed once `symbols` have numbers."""

    def __init__(self, symbols: set[Any], node: fx.Node | None = None) -> None:
        self.symbols = symbols
        self.node = node


class _Counted(Exception):  # noqa: N818
    """Stops a lowering, which has given the size of its result."""


def is_known_number(node: fx.Node, sizes: Sizes) -> bool:
    value = node.meta.get("val")
    return is_number(value) and sizes.symbols.determine(value)


class Region:
    """Lazy frit tensors for nodes. `stored` holds the nodes whose values will be in memory."""

    def __init__(
        self,
        device: torch.device,
        sizes: Sizes,
        stored: Container[fx.Node],
        draws: Mapping[fx.Node, int],
    ) -> None:
        self.device = device
        self._sizes = sizes
        self._stored = stored
        self._draws = draws
        #: The placeholders of the program, with their strides. None stands for the random seed.
        self.inputs: dict[fx.Node | None, tuple[native.Tensor, Sequence[int]]] = {}
        self.values: dict[fx.Node, Any] = {}
        self._counting: fx.Node | None = None

    def value(self, node: fx.Node) -> Any:
        """Lowers the node if need be. Raises Unsupported if frit cannot compute or read it."""
        if node in self.values:
            return self.values[node]
        if is_known_number(node, self._sizes):
            return self._number(node)
        if node in self._stored or devices.of(node) != self.device:
            return self._input(node)
        known_inputs, known_values = len(self.inputs), len(self.values)
        try:
            self.values[node] = self._lower(node)
        except Unsupported:
            # PyTorch will run it, and its operands need not be what the program expects.
            for table, known in ((self.inputs, known_inputs), (self.values, known_values)):
                while len(table) > known:
                    table.popitem()
            raise
        return self.values[node]

    def count(self, node: fx.Node) -> fx.Node:
        """A new node for the size of the result, which depends on the data."""
        self._counting = node
        try:
            self.value(node)
        except _Counted as stop:
            count, traced = fx.Graph().placeholder("count"), nodes.first_operand(node).meta["val"]
            count.meta["val"] = traced.new_empty((), dtype=torch.int64)
            self.values[count] = stop.args[0]
            return count
        finally:
            self._counting = None
        del self.values[node]
        raise Unsupported("the size of its result depends on the data")

    def _counted(self, node: fx.Node, count: native.Tensor) -> None:
        if node is self._counting:
            raise _Counted(count)

    def compile(
        self, outputs: Sequence[fx.Node], stores: Sequence[fx.Node]
    ) -> tuple[native.Program, tuple[Any, ...]]:
        """Also returns the expression for each of its symbols."""
        device = devices.frit_device(self.device)
        results = [(self.value(n).to(device), self._sizes.meta(n).strides) for n in outputs]
        writes = [(self.value(nodes.first_operand(n)), self.value(n).to(device)) for n in stores]
        # Empty tensors get a program for each value of all symbols, so it takes no idle ones.
        known, symbols = self._sizes.symbols, self._sizes.native_symbols
        if known.from_data:
            seen = {each for node in self.values for each in (node, *node.all_input_nodes)}
            seen.update(filter(None, self.inputs))
            idle = known.from_data - known.within([each.meta.get("val") for each in seen])
            symbols = {key: each for key, each in symbols.items() if not idle & key.free_symbols}
        # A held tensor that needs no input, such as a mask, would be computed now and kept.
        self.values.clear()
        constants = [n for n, node in enumerate(self.inputs) if node and nodes.is_frozen(node)]
        inputs, in_order = list(self.inputs.values()), torch.are_deterministic_algorithms_enabled()
        try:
            program = native.Program(
                inputs,
                results,
                writes,
                list(symbols.values()),
                constants,
                in_order,
                allows_tf32=devices.allows_tf32(),
                reduces_overhead=any(map(nodes.is_unwaited, (*outputs, *stores))),
                stream=devices.current_stream(self.device),
            )
        except native.Error as error:
            self._blame_symbols(error, known.from_data - self._sizes.pinned or set(known.all))
            raise
        return program, tuple(symbols)

    def _number(self, node: fx.Node) -> Any:
        number = self._sizes.number(node.meta["val"])
        if not isinstance(number, Varying):
            return number
        if node not in self.inputs:
            self.inputs[node] = (native.placeholder([], number.dtype), ())
        return Varying(number.dtype, self.inputs[node][0])

    def _input(self, node: fx.Node) -> native.Tensor:
        if node not in self.inputs:
            meta = self._sizes.meta(node)
            if not isinstance(meta, Meta):
                raise Unsupported("an operand is not a tensor, and is known only at run time")
            if not devices.can_read(self.device, node):
                raise Unsupported("its operands lie on different devices")
            home = devices.frit_device(devices.of(node))
            self.inputs[node] = (native.placeholder(meta.shape, meta.dtype, home), meta.strides)
        return self.inputs[node][0]

    def _key(self, node: fx.Node) -> native.Tensor:
        device = devices.frit_device(self.device)
        if None not in self.inputs:
            self.inputs[None] = (native.placeholder([], native.DType.Int64, device), ())
        # Read from memory, so that the kernels of equal layers are equal.
        draw = native.tensor([self._draws[node]]).to(device)
        return self.inputs[None][0] + native.reshape(draw, [])

    def _metas(self, node: fx.Node) -> Sequence[Any]:
        args, kwargs = nodes.map_arguments(node, self._sizes.meta)
        return registry.normalize(node.target, args, kwargs)[0]

    def _lower(self, node: fx.Node) -> Any:
        if nodes.is_getitem(node):
            return self.value(nodes.first_operand(node))[node.args[1]]
        is_known = all(map(registry.has_lowering, (node.target, nodes.op_of(node))))
        if not (is_known or nodes.is_store(node)):
            raise Unsupported("frit has no lowering for it")
        out = self._sizes.meta(node)
        if out is None and node.users:
            raise Unsupported("PyTorch did not record the shape of its result")
        args, kwargs = nodes.map_operands(node, self.value)

        def build() -> Any:
            if self._sizes.may_broadcast_a_symbol(node):
                raise native.Error("frit: a symbolic size of one may have to broadcast")
            if nodes.is_store(node):
                if out.is_known_to_overlap_itself():  # Each run checks symbolic strides.
                    raise Unsupported("the elements of its destination overlap")
                return _checked(native.expand(args[1], out.shape), out)
            result = registry.lower(
                node.target,
                args,
                kwargs,
                out=lambda: out,
                metas=functools.partial(self._metas, node),
                counted=lambda: functools.partial(self._counted, node),
                key=functools.partial(self._key, node),
            )
            return _checked(result, out)

        name, source = nodes.name_of(node), source_of(node)
        try:
            return native.with_label(build, nodes.label_of(node), source)
        except (native.Error, TypeError) as error:  # The latter, from a parameter that is an int.
            traced = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
            self._blame_symbols(error, self._sizes.symbols.within(traced), node)
            raise type(error)(f"{error}\nwhile compiling {name} ({source})") from None

    def _blame_symbols(
        self, error: Exception, symbols: set[Any], node: fx.Node | None = None
    ) -> None:
        """An error with another cause comes back once they have numbers."""
        free = symbols - self._sizes.pinned
        if free and not isinstance(error, native.InternalError):
            if node is not None and free & self._sizes.symbols.from_data:
                raise Unsupported("it needs a number for a size that depends on the data")
            raise NeedsNumbers(free, node) from error


def _checked(result: Any, out: Any) -> Any:
    """What a lowering returned, in the dtypes that PyTorch expects."""
    if out is None or result is None:
        return None
    if isinstance(out, list):
        return [_checked(*pair) for pair in zip(result, out, strict=True)]
    sizes = zip(result.shape, out.shape, strict=False)
    if result.ndim != len(out.shape) or any(native.provably_differ(*pair) for pair in sizes):
        raise native.InternalError(
            f"frit: a lowering gave shape {list(result.shape)} in place of {list(out.shape)}"
        )
    # Each run checks that two expressions for one size agree.
    return native.expand(result, out.shape).to(out.dtype)

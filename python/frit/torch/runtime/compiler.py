"""Turns an ATen graph into commands.

Nodes are lowered in order into the region of their device, which becomes one program. Only a node
that PyTorch must run on a region's results ends it, and then all that is still needed is written
to memory:

    a = x.sin()                          launch   a, b
    b = a * 2
    c = torch.linalg.inv(b)       ->     call     c
    return (a + c).t()                   launch   a + c
                                         view     its transpose

A size that depends on the data ends a region too. It is read from a result, and is one more symbol
of the regions that follow.

A view is never written to memory. Its root is, so results share storage as they do in eager mode.
A GPU's region may read 0-d results of the CPU's, which is then launched first.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch import fx

from frit import fallback
from frit.torch import nodes
from frit.torch.frontend.overlap import CheckOverlap, has_address
from frit.torch.runtime import control, devices
from frit.torch.runtime.plan import Call, Command, Conform, Plan, Slot, View, launch
from frit.torch.runtime.region import Region, is_known_number
from frit.torch.shapes.meta import Outrun, Unsupported
from frit.torch.shapes.sizes import Sizes
from frit.torch.shapes.symbols import is_number
from frit.torch.source import source_of


def compile_graph(
    module: fx.GraphModule,
    sizes: Sizes,
    mutated_inputs: Collection[int],
    is_unguarded: bool,
    has_backward: bool,
) -> Plan:
    compiler = _Compiler(module, sizes, has_backward)
    compiler.check_inputs(mutated_inputs, is_unguarded)
    return compiler.compile(owns_arguments=is_unguarded)


def _require_as_traced(found: object, traced: object) -> None:
    """After `torch._check(n == m)` the trace has m in place of n, also in that very check."""
    if found != traced:
        raise RuntimeError(
            f"frit: a number from the data is {found}, and was checked to be {traced}"
        )


class _Compiler:
    def __init__(self, module: fx.GraphModule, sizes: Sizes, has_backward: bool) -> None:
        self._module = module
        self._has_backward = has_backward
        self._sizes = sizes
        self._symbols = sizes.symbols
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._slots = {node: index for index, node in enumerate(self._inputs)}
        self._rest: list[Any] = []
        self._layouts: dict[object, int] = {}
        #: Slots whose tensors may not have the layout that was traced.
        self._unchecked: set[int] = set()
        self._visited: set[fx.Node] = set()
        self._draws = {n: i for i, n in enumerate(filter(nodes.is_random, module.graph.nodes))}
        self._seeds: dict[torch.device, int] = {}
        self._stores: list[fx.Node] = []
        self._commands: list[Command] = []
        self._fallbacks: list[fallback.Fallback] = []
        self._regions: dict[torch.device, Region] = {}
        #: The slots of the symbols that have been found in the data.
        self._found: dict[Any, int] = {}
        self._body = functools.cache(control.Body)

    def check_inputs(self, mutated: Collection[int], is_unguarded: bool) -> None:
        # Dynamo guards the layouts of a forward graph's inputs, but not a backward or inner one's.
        if is_unguarded:
            self._unchecked.update(self._slots.values())
        if mutated:
            tensors = [node for node in self._inputs if self._has_span(node.meta.get("val"))]
            lengths = tuple(self._symbols.bytes_spanned(node.meta["val"]) for node in tensors)
            slots = [self._slots[node] for node in tensors]
            self._commands.append(CheckOverlap(slots, self._formula_slot(lengths), set(mutated)))

    def _has_span(self, value: Any) -> bool:
        """An effect's token is traced as an empty tensor, and passed as None."""
        return (
            has_address(value)
            and not any(isinstance(size, int) and size == 0 for size in value.shape)
            and all(map(self._symbols.determine, (*value.shape, *value.stride())))
        )

    def compile(self, owns_arguments: bool) -> Plan:
        *body, output = self._module.graph.nodes
        results = output.args[0]
        for node in body:
            self._visit(node)
        self._finish(output.all_input_nodes)
        outputs = [
            self._realize(each) if isinstance(each, fx.Node) else self._new_slot(each)
            for each in (results if isinstance(results, (list, tuple)) else [results])
        ]
        fallback.record(self._fallbacks)
        return Plan(self._symbols.function(self._rest), self._commands, outputs, owns_arguments)

    def _region(self, device: torch.device) -> Region:
        if device not in self._regions:
            self._regions[device] = Region(device, self._sizes, self._slots, self._draws)
        return self._regions[device]

    def _new_slot(self, constant: object = None) -> int:
        self._rest.append(constant)
        return len(self._inputs) + len(self._rest) - 1

    def _formula_slot(self, traced: object) -> int:
        formula = self._symbols.formula(traced)
        used = list(self._symbols.within(traced)) if self._found else []
        if self._found.keys().isdisjoint(used):
            return self._new_slot(formula)
        slots = [self._found.get(each) or self._formula_slot(each) for each in used]
        return self._apply(self._symbols.function_of(used, formula), *slots)

    def _apply(self, function: Callable[..., Any], *slots: int) -> int:
        result = self._new_slot()
        self._commands.append(Call(function, (tuple(map(Slot, slots)), {}), result))
        return result

    def _layout_slot(self, node: fx.Node) -> int:
        value = node.meta["val"]
        traced = tuple(value.shape), value.stride(), value.dtype
        layout = self._symbols.formula(traced)
        if layout not in self._layouts:
            self._layouts[layout] = self._formula_slot(traced)
        return self._layouts[layout]

    def _seed_slot(self, device: torch.device) -> int:
        if device not in self._seeds:
            self._seeds[device] = self._apply(functools.partial(devices.draw_seed, device))
        return self._seeds[device]

    def _visit(self, node: fx.Node) -> None:
        if node in self._visited:
            return
        if node.op == "get_attr":
            held = operator.attrgetter(str(node.target))(self._module)
            is_body = isinstance(held, fx.GraphModule) and all(map(control.driver_of, node.users))
            self._slots[node] = self._new_slot(self._body(held) if is_body else held)
        elif nodes.is_store(node):
            # It stays unvisited, which keeps its operands alive for the last region.
            self._stores.append(node)
            return
        elif node in self._symbols.found:
            self._find_symbols(node)
        elif node.op != "placeholder" and not is_known_number(node, self._sizes):
            self._compute(node)
        self._visited.add(node)
        for user in filter(nodes.is_getitem, node.users):
            self._visit(user)

    def _find_symbols(self, node: fx.Node) -> None:
        traced, found = node.meta.get("val"), self._symbols.found[node]
        if is_number(traced) or nodes.is_view(node) or control.driver_of(node):
            self._call_after_operands(node)
        else:
            try:
                self._count(node, list(found))
            except Unsupported as reason:
                self._fall_back(node, reason)
            else:
                self._compute(node)
                return
        for symbol, code in found.items():
            read = self._symbols.function_of(["value"], code)
            self._found[symbol] = self._apply(read, self._slots[node])
        if is_number(traced) and not found:
            self._apply(_require_as_traced, self._slots[node], self._formula_slot(traced))

    def _count(self, node: fx.Node, symbols: Sequence[Any]) -> None:
        if len(symbols) != 1:
            raise Unsupported("the size of its result depends on the data")
        device = devices.of(node)
        count = self._region(device).count(node)
        self._launch(device, [*self._live_nodes(device), count])
        self._found[symbols[0]] = self._apply(torch.Tensor.item, self._slots[count])

    def _compute(self, node: fx.Node) -> None:
        device = devices.of(node)
        is_transfer = nodes.is_copy(node) and not all(
            devices.can_read(device, each) for each in node.all_input_nodes
        )
        # Of an assertion frit computes the condition, and PyTorch only raises.
        if (
            is_transfer
            or nodes.is_collective(node)
            or node.target is torch.ops.aten._assert_async.msg
            or control.driver_of(node)
        ):
            self._call_after_operands(node)
        elif self._is_free(node):
            self._call(node)
        else:
            try:
                self._region(device).value(node)
            except Unsupported as reason:
                self._fall_back(node, reason)

    def _is_free(self, node: fx.Node) -> bool:
        """Whether PyTorch should run it because it touches no element."""
        if nodes.is_getitem(node):
            return nodes.first_operand(node) in self._slots
        if node.target is torch.ops.aten.as_strided.default:
            # It may reach any part of the storage, at an offset that is known only at run time.
            return nodes.root_of(node).op == "placeholder"
        if node.target is torch.ops.aten._assert_scalar.default:
            return True
        operands = [each.meta.get("val") for each in node.all_input_nodes]
        result = node.meta.get("val")
        return (
            bool(operands)
            and all(map(is_number, operands))
            and (result is None or is_number(result))
        )

    def _fall_back(self, node: fx.Node, reason: Unsupported) -> None:
        is_chosen = isinstance(reason, Outrun)
        record = fallback.Fallback(nodes.name_of(node), str(reason), source_of(node), is_chosen)
        fallback.check_allowed(record)
        self._fallbacks.append(record)
        self._call_after_operands(node, record)

    def _call_after_operands(self, node: fx.Node, record: fallback.Fallback | None = None) -> None:
        awaited = {devices.of(root) for root in self._pending_roots(node.all_input_nodes)}
        # A receive writes its operand, though its schema does not say so.
        may_write = nodes.is_mutation(node) or nodes.is_collective(node)
        for device in self._gpus_first():
            if may_write or device in awaited:
                self._launch(device, self._live_nodes(device))
        self._call(node, record)

    def _gpus_first(self, more: Iterable[fx.Node] = ()) -> list[torch.device]:
        """They may read the CPU's scalars, so the CPU must not have overwritten those."""
        used = dict.fromkeys([*self._regions, *map(devices.of, more)])
        return sorted(used, key=lambda device: device == devices.CPU)

    def _live_nodes(self, device: torch.device) -> list[fx.Node]:
        read = {node for region in self._regions.values() for node in region.inputs}
        return [
            node
            for node in self._region(device).values
            if not nodes.is_store(node)
            and (node in read or not self._visited.issuperset(node.users))
        ]

    def _pending_roots(self, needed: Iterable[fx.Node]) -> list[fx.Node]:
        roots = dict.fromkeys(self._base_of(node) for node in needed)
        return [
            root
            for root in roots
            if root not in self._slots and not is_known_number(root, self._sizes)
        ]

    def _base_of(self, node: fx.Node) -> fx.Node:
        """The root, or a view of it that is in memory already."""
        while nodes.is_view(node) and node not in self._slots:
            node = nodes.first_operand(node)
        return node

    def _finish(self, results: Sequence[fx.Node]) -> None:
        results = [node for node in results if not nodes.is_store(nodes.root_of(node))]
        try:
            for store in self._stores:
                self._region(devices.of(store)).value(store)
        except Unsupported as reason:
            # All of them, so that they happen in order.
            for store in self._stores:
                self._fall_back(store, reason)
                self._visited.add(store)
            self._stores.clear()
        for device in self._gpus_first(results):
            stores = [store for store in self._stores if devices.of(store) == device]
            self._launch(device, [node for node in results if devices.of(node) == device], stores)
        self._slots.update(
            {store: self._slots[nodes.first_operand(store)] for store in self._stores}
        )

    def _launch(
        self, device: torch.device, needed: Iterable[fx.Node], stores: Sequence[fx.Node] = ()
    ) -> None:
        """Ends the region of the device."""
        region, outputs = self._region(device), self._pending_roots(needed)
        if outputs or stores:
            program, symbols = region.compile(outputs, stores)
            sizes = self._formula_slot(symbols)
            reads = self._input_slots(region)
            layouts = [self._layout_slot(node) for node in outputs]
            first = len(self._inputs) + len(self._rest)
            self._slots.update({node: self._new_slot() for node in outputs})
            self._commands.append(
                launch(program, device, reads=reads, sizes=sizes, layouts=layouts, first=first)
            )
        del self._regions[device]

    def _input_slots(self, region: Region) -> list[int]:
        operands = [node for node in region.inputs if node is not None]
        if self._pending_roots(operands):
            self._launch(devices.CPU, self._live_nodes(devices.CPU))
        slots = [
            self._seed_slot(region.device) if node is None else self._realize(node)
            for node in region.inputs
        ]
        self._conform([node for node in operands if self._sizes.tensor(node)])
        return slots

    def _realize(self, node: fx.Node) -> int:
        """The slot of a node whose root is in memory."""
        if node in self._slots:
            return self._slots[node]
        if is_known_number(node, self._sizes):
            return self._formula_slot(node.meta["val"])
        base = self._base_of(node)
        meta, base_meta = self._sizes.tensor(node), self._sizes.tensor(base)
        if meta and base_meta and meta.dtype == base_meta.dtype:
            self._view(node, base)
        else:
            self._call(node)
        return self._slots[node]

    def _view(self, node: fx.Node, base: fx.Node) -> None:
        view = node.meta["val"]
        start, origin = (
            self._symbols.expression(x.storage_offset()) for x in (view, base.meta["val"])
        )
        geometry = self._formula_slot((tuple(view.shape), view.stride(), start - origin))
        self._conform([base])
        self._slots[node] = self._new_slot()
        self._commands.append(
            View(self._slots[base], geometry, self._slots[node], self._has_backward)
        )

    def _conform(self, tensors: Iterable[fx.Node]) -> None:
        expected = [
            (self._slots[node], self._layout_slot(node), devices.of(node))
            for node in tensors
            if self._slots[node] in self._unchecked
        ]
        if expected:
            self._commands.append(Conform(expected))
            self._unchecked.difference_update(slot for slot, _, _ in expected)

    def _call(self, node: fx.Node, record: fallback.Fallback | None = None) -> None:
        arguments = nodes.map_arguments(node, lambda each: Slot(self._realize(each)))
        assert callable(node.target)
        function = control.driver_of(node) or node.target
        function = fallback.timed(record, function) if record else function
        self._slots[node] = self._new_slot()
        self._unchecked.add(self._slots[node])
        self._commands.append(Call(function, arguments, self._slots[node]))

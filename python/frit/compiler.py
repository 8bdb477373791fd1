"""Turns an ATen graph, for one set of sizes, into steps.

Nodes are lowered in order into a region, which becomes one program. Only a node that PyTorch must
run on the region's results ends it, and then all that is still needed is written to memory:

    a = x.sin()                          launch   a, b
    b = a * 2
    c = torch.linalg.inv(b)       ->     call     c
    return (a + c).t()                   launch   a + c
                                         view     its transpose

A view is never written to memory. Its root is, so results share storage as they do in eager mode.
"""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from frit import fallback, nodes
from frit.meta import Meta, Unsupported
from frit.overlap import CheckOverlap
from frit.plan import Call, Conform, Plan, Slot, Step, View, launch
from frit.region import Region
from frit.sizes import Sizes, is_number
from frit.source import source_of


def compile_graph(
    module: fx.GraphModule, sizes: Sizes, mutated_inputs: Collection[int], is_backward: bool
) -> Plan:
    compiler = _Compiler(module, sizes)
    compiler.check_inputs(mutated_inputs, is_backward)
    return compiler.compile()


def _draw_seed() -> torch.Tensor:
    return torch.empty((), dtype=torch.int64, device="cpu").random_()


class _Compiler:
    def __init__(self, module: fx.GraphModule, sizes: Sizes) -> None:
        self._module = module
        self._sizes = sizes
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._slots = {node: index for index, node in enumerate(self._inputs)}
        self._rest: list[Any] = []
        self._numbers: dict[fx.Node, Any] = {}
        #: Slots whose tensors may not have the layout that was traced.
        self._unchecked: set[int] = set()
        self._visited: set[fx.Node] = set()
        self._draws = {n: i for i, n in enumerate(filter(nodes.is_random, module.graph.nodes))}
        self._seed: int | None = None
        self._stores: list[fx.Node] = []
        self._steps: list[Step] = []
        self._fallbacks: list[fallback.Fallback] = []
        self._region = self._new_region()

    def check_inputs(self, mutated: Collection[int], is_backward: bool) -> None:
        # Dynamo guards the layouts of a forward graph's inputs. Hooks may change a backward's.
        if is_backward:
            self._unchecked.update(self._slots.values())
        if mutated:
            metas = {slot: self._sizes.tensor(node) for node, slot in self._slots.items()}
            tensors = {slot: meta for slot, meta in metas.items() if meta is not None}
            self._steps.append(CheckOverlap(tensors, set(mutated)))

    def compile(self) -> Plan:
        *body, output = self._module.graph.nodes
        for node in body:
            self._visit(node)
        self._finish(output.all_input_nodes)
        outputs = [
            self._realize(each) if isinstance(each, fx.Node) else self._new_slot(each)
            for each in output.args[0]
        ]
        fallback.record(self._fallbacks)
        return Plan(self._rest, self._steps, outputs)

    def _new_region(self) -> Region:
        return Region(self._sizes, self._numbers, self._slots, self._seed_slot, self._draws)

    def _new_slot(self, constant: object = None) -> int:
        self._rest.append(constant)
        return len(self._inputs) + len(self._rest) - 1

    def _seed_slot(self) -> int:
        if self._seed is None:
            self._seed = self._new_slot()
            self._steps.append(Call(_draw_seed, ((), {}), self._seed))
        return self._seed

    def _visit(self, node: fx.Node) -> None:
        if node in self._visited:
            return
        if node.op == "get_attr":
            self._slots[node] = self._new_slot(operator.attrgetter(str(node.target))(self._module))
        elif nodes.is_store(node):
            # It stays unvisited, which keeps its operands alive for the last region.
            self._stores.append(node)
            return
        elif not self._evaluate_number(node) and node.op != "placeholder":
            self._compute(node)
        self._visited.add(node)
        for user in filter(nodes.is_getitem, node.users):
            self._visit(user)

    def _evaluate_number(self, node: fx.Node) -> bool:
        value = node.meta.get("val")
        if not is_number(value):
            return False
        try:
            self._numbers[node] = self._sizes.number(value)
        except Unsupported:
            return False
        return True

    def _compute(self, node: fx.Node) -> None:
        if node.target is torch.ops.aten._assert_scalar.default and all(
            self._numbers.get(condition) for condition in node.all_input_nodes
        ):
            return
        if node.target is torch.ops.aten._assert_async.msg:
            # frit computes the condition, and PyTorch only raises.
            self._call_after_operands(node)
            return
        if self._is_free(node):
            self._call(node)
            return
        try:
            self._region.value(node)
        except Unsupported as reason:
            self._fall_back(node, str(reason))

    def _is_free(self, node: fx.Node) -> bool:
        """Whether PyTorch should run it because it touches no element."""
        if nodes.is_getitem(node):
            return nodes.first_operand(node) in self._slots
        if node.target is torch.ops.aten.as_strided.default:
            # It may reach any part of the storage, at an offset that is known only at run time.
            return nodes.root_of(node).op == "placeholder"
        operands = [each.meta.get("val") for each in node.all_input_nodes]
        result = node.meta.get("val")
        return (
            bool(operands)
            and all(map(is_number, operands))
            and (result is None or is_number(result))
        )

    def _fall_back(self, node: fx.Node, reason: str) -> None:
        record = fallback.Fallback(nodes.name_of(node), reason, source_of(node))
        fallback.check_allowed(record)
        self._fallbacks.append(record)
        self._call_after_operands(node)

    def _call_after_operands(self, node: fx.Node) -> None:
        if nodes.is_mutation(node) or self._pending_roots(node.all_input_nodes):
            self._launch(self._live_nodes())
        self._call(node)

    def _live_nodes(self) -> list[fx.Node]:
        return [node for node in self._region.values if not self._visited.issuperset(node.users)]

    def _pending_roots(self, needed: Iterable[fx.Node]) -> list[fx.Node]:
        roots = dict.fromkeys(self._base_of(node) for node in needed)
        return [root for root in roots if root not in self._slots and root not in self._numbers]

    def _base_of(self, node: fx.Node) -> fx.Node:
        """The root, or a view of it that is in memory already."""
        while nodes.is_view(node) and node not in self._slots:
            node = nodes.first_operand(node)
        return node

    def _finish(self, results: Sequence[fx.Node]) -> None:
        results = [node for node in results if not nodes.is_store(nodes.root_of(node))]
        try:
            for store in self._stores:
                if self._sizes.meta(store).may_overlap_itself():
                    raise Unsupported("the elements of its destination overlap")
                self._region.value(store)
        except Unsupported as reason:
            # All of them, so that they happen in order.
            for store in self._stores:
                self._fall_back(store, str(reason))
                self._visited.add(store)
            self._stores.clear()
        self._launch(results, self._stores)
        self._slots.update(
            {store: self._slots[nodes.first_operand(store)] for store in self._stores}
        )

    def _launch(self, needed: Iterable[fx.Node], stores: Sequence[fx.Node] = ()) -> None:
        """Ends the region."""
        outputs = self._pending_roots(needed)
        if outputs or stores:
            program = self._region.compile(outputs, stores)
            first = len(self._inputs) + len(self._rest)
            self._slots.update({node: self._new_slot() for node in outputs})
            metas = [self._sizes.meta(node) for node in outputs]
            self._conform(self._region.inputs)
            self._steps.append(launch(program, list(self._region.inputs), metas, first))
        self._region = self._new_region()

    def _realize(self, node: fx.Node) -> int:
        """The slot of a node whose root is in memory."""
        if node in self._numbers:
            return self._new_slot(self._numbers[node])
        if node not in self._slots:
            base = self._base_of(node)
            meta, base_meta = self._sizes.tensor(node), self._sizes.tensor(base)
            if meta and base_meta and meta.dtype == base_meta.dtype:
                self._conform({self._slots[base]: base_meta})
                self._slots[node] = self._new_slot()
                self._steps.append(View(self._slots[base], base_meta, meta, self._slots[node]))
            else:
                self._call(node)
        return self._slots[node]

    def _conform(self, expected: Mapping[int, Meta]) -> None:
        if unchecked := {slot: meta for slot, meta in expected.items() if slot in self._unchecked}:
            self._steps.append(Conform(unchecked))
            self._unchecked -= unchecked.keys()

    def _call(self, node: fx.Node) -> None:
        arguments = nodes.map_arguments(node, lambda each: Slot(self._realize(each)))
        assert callable(node.target)
        self._slots[node] = self._new_slot()
        self._unchecked.add(self._slots[node])
        self._steps.append(Call(node.target, arguments, self._slots[node]))

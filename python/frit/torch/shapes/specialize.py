"""Gives numbers to the symbols that some op cannot take, and to no others.

x.sort(1)[0] / x.shape[0]     may need the number of columns, and then serves any number of rows
"""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from frit.torch import nodes
from frit.torch.runtime import devices
from frit.torch.runtime.plan import Plan
from frit.torch.runtime.region import NeedsNumbers, Region
from frit.torch.shapes.meta import Unsupported
from frit.torch.shapes.sizes import Sizes
from frit.torch.shapes.symbols import Number, Symbols
from frit.torch.source import source_of

logger = logging.getLogger("frit.sizes")


def compile_generally(
    compile_for: Callable[[Sizes], Plan],
    symbols: Symbols,
    values: Mapping[Any, Number],
    pinned: set[Any],
) -> tuple[Plan, set[Any]]:
    """Also returns the symbols, beyond `pinned`, whose `values` the plan was compiled for."""

    def pinning(more: set[Any]) -> Sizes:
        return Sizes(symbols, values, pinned | added | more)

    added: set[Any] = set()
    while True:
        try:
            return compile_for(pinning(set())), added
        except NeedsNumbers as need:
            fewest = _fewest(need, pinning)
            what = (
                f"{nodes.name_of(need.node)} ({source_of(need.node)})" if need.node else "a graph"
            )
            names = ", ".join(sorted(map(str, fewest)))
            logger.info("%s is compiled for each value of %s: %s", what, names, need.__cause__)
        added |= fewest


def _fewest(need: NeedsNumbers, pinning: Callable[[set[Any]], Sizes]) -> set[Any]:
    """Lowers the node alone, with one symbol after another set free again."""
    needed, node = need.symbols, need.node
    if node is None:
        return needed
    for symbol in sorted(needed, key=str):
        trial = Region(
            devices.of(node), pinning(needed - {symbol}), node.all_input_nodes, {node: 0}
        )
        try:
            trial.value(node)
        except (NeedsNumbers, Unsupported):
            continue
        needed = needed - {symbol}
    return needed or need.symbols

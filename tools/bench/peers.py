"""Times frit beside eager PyTorch, Inductor, XLA and ONNX Runtime, in turns, in one process.

Each entry runs in the fastest of the ways that are known for it, and every way is checked
against eager. The table and the chart go to bench.md and bench.svg. `make bench` runs this.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench import chart, compare, limits, ort, results, side_by_side, xla
from bench.entry import Entry, torch_entry
from bench.workloads import GROUPS, Workload

ROUNDS = 5
BUILDERS = {build.__name__: build for group in GROUPS.values() for build in group}


def entries_of(
    name: str, function: Callable[..., Any], args: tuple[Tensor, ...]
) -> dict[str, list[Entry]]:
    weights = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    frozen = ["inductor+frozen", "frit+frozen"] if weights else []
    entries = {}
    updated = side_by_side.updated_arguments(function, args)
    if name in xla.SPELLINGS:
        entries["xla"] = xla.entries(name, weights, updated)
    if not updated:  # ONNX has no updates in place.
        entries["ort"] = ort.entries(function, args)
    for backend in ["eager", "inductor", "frit", *frozen]:
        compiled = compare.prepare(function, backend)
        compare.first_call(compiled, backend, tuple(each.clone() for each in args))
        entries[backend] = [torch_entry(compiled)]
    return entries


@torch.no_grad()
def measure(build: Callable[[], Workload], frit_bench: Path) -> results.Row:
    torch.manual_seed(0)
    torch.compiler.reset()
    function, args = build()
    entries = entries_of(build.__name__, function, args)
    traffic = limits.least_bytes(function, args)
    # A guard that failed from here on would compile again, and without Inductor's freezing.
    with torch.compiler.set_stance("fail_on_recompile"):
        for name, ways in entries.items():
            for entry in ways:
                side_by_side.check(name, entry, function, args)
        calls = [side_by_side.fastest(ways, args).run for ways in entries.values()]
        copy_seconds, *seconds = compare.time_in_turns([limits.copy_of(traffic), *calls], ROUNDS)
    compare.wait_for_idle_threads()
    return results.Row(
        workload=build.__name__,
        seconds=dict(zip(entries, seconds, strict=True)),
        flops_per_second=limits.fma_peak(frit_bench),
        flops=limits.count_flops(function, args),
        least_bytes=traffic,
        copy_seconds=copy_seconds,
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(GROUPS), help="groups or workloads")
    parser.add_argument("--frit-bench", type=Path, default="build/bin/frit_bench")
    parser.add_argument("--out", type=Path, default="build", help="a folder")
    options = parser.parse_args()
    known = [*GROUPS, *BUILDERS]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(known)}")
    if not options.frit_bench.is_file():
        parser.error(f"{options.frit_bench} is missing: `make bench` builds it")
    return options


def main() -> int:
    options = parse_options()
    compare.require_vectorized_inductor()
    compare.keep_freed_memory()
    options.out.mkdir(parents=True, exist_ok=True)
    table, picture = options.out / "bench.md", options.out / "bench.svg"
    builders = [build for name in options.names for build in GROUPS.get(name) or [BUILDERS[name]]]
    rows: list[results.Row] = []
    print(results.table_head())
    for build in builders:
        try:
            rows.append(measure(build, options.frit_bench))
        except side_by_side.WrongResultError as error:
            print(f"{build.__name__} FAILED: {error}", flush=True)
            continue
        print(results.table_line(rows[-1]), flush=True)
        table.write_text(results.markdown(rows))
        picture.write_text(chart.svg(rows))
    if rows:
        print(f"\n{results.summary(rows)}\n\nWrote {table} and {picture}.")
    return int(len(rows) < len(builders))


if __name__ == "__main__":
    sys.exit(main())

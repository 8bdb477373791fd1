"""Times frit beside eager PyTorch, Inductor, XLA, ONNX Runtime and OpenVINO, in one process.

The entries take turns. Each runs in the fastest of the ways that are known for it, and every way is
checked against eager. The table and the chart go to bench.md and bench.svg. `make bench` runs this.
"""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch

from bench import chart, compare, limits, onnx_export, ort, results, side_by_side, vino, xla
from bench.entry import Entry, torch_entry
from bench.workloads import GROUPS, ORIGINALS, Workload

ROUNDS = 5
BUILDERS = {build.__name__: build for group in GROUPS.values() for build in group}


def built(build: Callable[[], Workload]) -> Workload:
    torch.manual_seed(0)
    return build()


def entries_of(
    name: str, workload: Workload, original: Callable[..., Any], peers: Collection[str]
) -> dict[str, list[Entry]]:
    """ONNX Runtime and OpenVINO take the `original` in float32, and quantize it themselves."""
    function, args = workload
    weights = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    entries = {}
    updated = side_by_side.updated_arguments(function, args)
    if "xla" in peers and name in xla.SPELLINGS:
        entries["xla"] = xla.entries(name, weights, updated)
    if not updated and ("ort" in peers or "openvino" in peers):  # ONNX has no updates in place.
        models, in_int8 = onnx_export.models(original, args), original is not function
        if "ort" in peers:
            entries["ort"] = [ort.entry(model, function(*args), in_int8) for model in models]
        if "openvino" in peers:
            entries["openvino"] = [vino.entry(model, in_int8) for model in models]
    frozen = ["inductor+frozen", "frit+frozen"] if weights else []
    for backend in ["eager", "inductor", "frit", *frozen]:
        if backend in peers or backend not in results.PEERS:
            compiled = compare.prepare(function, backend)
            compare.first_call(compiled, backend, tuple(each.clone() for each in args))
            entries[backend] = [torch_entry(compiled)]
    return entries


@torch.no_grad()
def measure(name: str, peers: Collection[str], frit_bench: Path) -> results.Row | None:
    """None if none of the peers can run the workload."""
    torch.compiler.reset()
    function, args = workload = built(BUILDERS[name])
    original, _ = built(ORIGINALS[name]) if name in ORIGINALS else workload
    entries = entries_of(name, workload, original, peers)
    if entries.keys().isdisjoint(peers):
        return None
    traffic = limits.least_bytes(original, args)
    # A guard that failed from here on would compile again, and without Inductor's freezing.
    with torch.compiler.set_stance("fail_on_recompile"):
        for contestant, ways in entries.items():
            for entry in ways:
                side_by_side.check(contestant, entry, function, args)
        calls = [side_by_side.fastest(ways, args).run for ways in entries.values()]
        copy_seconds, *seconds = compare.time_in_turns([limits.copy_of(traffic), *calls], ROUNDS)
    compare.wait_for_idle_threads()
    return results.Row(
        workload=name,
        seconds=dict(zip(entries, seconds, strict=True)),
        flops_per_second=limits.fma_peak(frit_bench),
        flops=limits.count_flops(original, args),
        least_bytes=traffic,
        copy_seconds=copy_seconds,
        is_model=BUILDERS[name] in GROUPS["model"] + GROUPS["int8"],
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(GROUPS), help="groups or workloads")
    parser.add_argument("--peers", nargs="+", choices=results.PEERS, default=list(results.PEERS))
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
    if any(peer.startswith("inductor") for peer in options.peers):
        compare.require_vectorized_inductor()
    compare.keep_freed_memory()
    options.out.mkdir(parents=True, exist_ok=True)
    table, picture = options.out / "bench.md", options.out / "bench.svg"
    builders = [build for name in options.names for build in GROUPS.get(name) or [BUILDERS[name]]]
    rows: list[results.Row] = []
    has_failed = False
    print(results.table_head())
    for build in builders:
        try:
            row = measure(build.__name__, options.peers, options.frit_bench)
        except side_by_side.WrongResultError as error:
            print(f"{build.__name__} FAILED: {error}", flush=True)
            has_failed = True
            continue
        if row is None:
            print(f"{build.__name__} skipped: none of these peers can run it", flush=True)
            continue
        rows.append(row)
        print(results.table_line(row), flush=True)
        table.write_text(results.markdown(rows))
        picture.write_text(chart.svg(rows))
    if rows:
        print(f"\n{results.summary(rows)}\n\nWrote {table} and {picture}.")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())

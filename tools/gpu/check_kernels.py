"""Has the real NVRTC compile the kernels of the CUDA tests, the benchmarks and BERT's training.

It needs no GPU. It fails if a kernel does not compile, if one of a benchmark or of BERT spills
registers, or if a memory-bound benchmark has no vector loads or stores. The disassembly of each
product and attention that the tests label `real` must have the tensor cores' instructions, and
none for local memory. The schedules, sources and PTX stay in gpu-kernels/ in the build folder,
which is also the cache.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu import dumps
from gpu.cases import BERT, CASES
from gpu.ctest import cuda_tests
from gpu.dumps import Dump
from gpu.ptx import Nvrtc, NvrtcMissingError, Ptx

ARCHITECTURES = (80, 90)
ROW = "{:32}{:>6}{:>9}{:>11}{:>10}{:>11}{:>12}"


def widest(kernels: Mapping[str, Ptx], instruction: str) -> int:
    return max((ptx.widest_vector(instruction) for ptx in kernels.values()), default=0)


def faults(program: str, kernels: Mapping[str, Ptx]) -> Iterator[str]:
    """`program` is a suite's name, or a workload's with its dtype after a dot."""
    workload = program.partition(".")[0]
    for name, ptx in kernels.items():
        if ptx.error:
            yield f"{name}: {ptx.error}"
        elif ptx.spilled_bytes and workload in (*CASES, BERT):
            yield f"{name} spills {ptx.spilled_bytes} bytes"
    if (case := CASES.get(workload)) and case.is_memory_bound:
        if not widest(kernels, "ld"):
            yield "it has no vector loads"
        if not widest(kernels, "st") and not case.returns_scalar:
            yield "it has no vector stores"


def faults_of_machine_code(name: str, opcodes: set[str]) -> Iterator[str]:
    for wanted in ({"HMMA", "IMMA"}, {"LDSM"}, {"LDGSTS"}):
        if not opcodes & wanted:
            yield f"{name} has no {' or '.join(sorted(wanted))}"
    if opcodes & {"LDL", "STL"}:
        yield f"{name} spills"


def check(nvrtc: Nvrtc, dump: Dump, architecture: int, folder: Path) -> list[str]:
    """Prints a row of the table, and returns the faults."""
    names = dump.kernels()
    compiled = nvrtc.compile(names, architecture)
    kernels = {f"{names[s]} ({nvrtc.path_of(s).name})": compiled[s] for s in names}
    good = [ptx for ptx in kernels.values() if not ptx.error]
    registers = max((ptx.registers for ptx in good), default=0)
    spilling = sum(ptx.spilled_bytes > 0 for ptx in good)
    cells = len(kernels), registers, spilling, widest(kernels, "ld"), widest(kernels, "st")
    print(ROW.format(dump.name, f"sm_{architecture}", *cells), flush=True)
    index = "".join(f"{name}\n" for name in kernels)
    (folder / f"{dump.name}.sm_{architecture}.txt").write_text(f"{index}\n{dump.text}")
    found = [dump.failure] if dump.failure else []
    found += faults(dump.name, kernels)
    real = [s for s in names if names[s].startswith("real_") and ' MMA("' in s]
    for source in real:
        if not compiled[source].error:
            found += faults_of_machine_code(names[source], nvrtc.opcodes(source, architecture))
    if dump.name == "cuda" and not real:
        found.append("it dumped no kernel for the tensor cores")
    # A workload's kernels may all be cuBLASLt's, or have come with an earlier workload.
    if ".cu ====" not in dump.text and not found:
        found.append("it dumped nothing")
    return [f"{dump.name} for sm_{architecture}: {fault}" for fault in found]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument(
        "--only",
        type=re.compile,
        default="",
        help="a regex that picks workloads, `benchmark` or `tests`",
    )
    parser.add_argument("--architecture", type=int, action="append", help="default: 80 and 90")
    options = parser.parse_args()
    architectures = options.architecture or ARCHITECTURES
    folder = options.build / "gpu-kernels"
    try:
        nvrtc = Nvrtc(options.build / "bin/frit_nvrtc", folder)
    except NvrtcMissingError as error:
        raise SystemExit(str(error)) from None
    names = [name for name in CASES if options.only.search(f"benchmark {name}")]
    names += [BERT] if options.only.search(BERT) else []
    suites = [s for s in cuda_tests(options.build) if options.only.search(f"tests {s.name}")]
    if not names and not suites:
        parser.error("--only matches nothing")

    print(f"NVRTC {nvrtc.version}. The most registers, and the bits of the widest vector accesses:")
    print(ROW.format("", "", "kernels", "registers", "spilling", "loads", "stores"), flush=True)
    found = []
    with ThreadPoolExecutor(2) as pool:
        traces = {a: pool.submit(dumps.of_workloads, names, a) for a in architectures if names}
        tests = pool.map(dumps.of_tests, suites)
        for architecture, trace in traces.items():
            for dump in trace.result():
                found += check(nvrtc, dump, architecture, folder)
        for dump in tests:
            for architecture in architectures:
                found += check(nvrtc, dump, architecture, folder)
    print(*found, f"{len(found)} faults. The kernels are in {folder}", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

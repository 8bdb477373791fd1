"""Collects the kernels that programs print under FRIT_DEBUG=cuda.

It reads stderr, since the files of FRIT_DUMP_DIR would overwrite each other in tests that fork.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu.ctest import SIMULATOR, CudaTests

#: trace.py prints these before each program, with its name, and after one that it has compiled.
BEGINS, ENDS = "#### tracing ", "#### traced"
#: A heading and comments, and then all up to the end of the entry point.
_KERNEL = re.compile(
    r'^==== \d+_(\S*)\.cu ====\n(?://.*\n)*((?:(?!==== ).*\n)*?extern "C"(?:.*\n)*?\}\n)', re.M
)


@dataclass(frozen=True)
class Dump:
    """What one suite or workload printed."""

    name: str
    text: str
    failure: str = ""

    def kernels(self) -> dict[str, str]:
        """The name of each different source."""
        found = _KERNEL.findall(self.text)
        if len(found) != self.text.count('extern "C" __global__'):
            raise ValueError(f"some kernels that {self.name} printed could not be read")
        return {source: name for name, source in found}


def _run(
    command: Sequence[str | Path], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FRIT_")}
    environment = inherited | variables
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )


def of_tests(suite: CudaTests) -> Dump:
    variables = {**suite.variables, SIMULATOR: str(suite.simulator), "FRIT_DEBUG": "cuda"}
    run = _run([suite.program, f"--gtest_filter={suite.filter}", "--gtest_brief=1"], variables)
    failure = f"the tests fail on the simulator:\n{run.stdout[-2000:]}" if run.returncode else ""
    return Dump(suite.name, run.stderr, failure)


def of_workloads(names: Sequence[str], architecture: int) -> list[Dump]:
    variables = {"FRIT_DEBUG": "cuda,schedule,plan", "FRIT_CUDA_ARCH": f"sm_{architecture}"}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    run = _run([sys.executable, "-m", "gpu.trace", *names], variables)
    dumps = []
    for part in run.stderr.split(BEGINS)[1:]:
        name, _, text = part.partition("\n")
        dumps.append(Dump(name, text, "" if ENDS in text else f"tracing fails:\n{text[-2000:]}"))
    if run.returncode:
        dumps.append(Dump("trace", "", f"exit code {run.returncode}:\n{run.stderr[-2000:]}"))
    return dumps

"""The C++ tests that use CUDA, as the build defines them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

#: It points the runtime at the simulator. Without it, the same tests use a real GPU.
SIMULATOR = "FRIT_CUDA_PATH"


@dataclass(frozen=True)
class CudaTests:
    name: str
    program: Path
    filter: str
    variables: dict[str, str]
    simulator: Path


def cuda_tests(build: Path) -> list[CudaTests]:
    """CTest's entries with the label `cuda`, with the shards of each joined again."""
    command = ["ctest", "--test-dir", str(build), "-L", "^cuda$", "--show-only=json-v1"]
    suites: dict[str, CudaTests] = {}
    for test in json.loads(subprocess.check_output(command))["tests"]:
        if "command" not in test:
            raise SystemExit(f"the test {test['name']} is not built: run `make`")
        properties = {each["name"]: each["value"] for each in test["properties"]}
        variables = dict(each.split("=", 1) for each in properties["ENVIRONMENT"])
        name = test["name"].removesuffix(f".{variables.pop('GTEST_SHARD_INDEX', '')}")
        variables.pop("GTEST_TOTAL_SHARDS", None)
        program, *arguments = test["command"]
        options = dict(each.split("=", 1) for each in arguments if "=" in each)
        chosen = options.get("--gtest_filter", variables.pop("GTEST_FILTER", "*"))
        simulator = Path(variables.pop(SIMULATOR))
        suites[name] = CudaTests(name, Path(program), chosen, variables, simulator)
    if not suites:
        raise SystemExit(f"{build} has no CUDA tests: configure it with FRIT_BUILD_TESTS")
    return list(suites.values())

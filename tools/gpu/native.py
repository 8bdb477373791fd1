"""Builds frit._native in an unpacked bundle, for whichever Python is running."""

import os
import shlex
import sysconfig
from pathlib import Path

_FLAGS = ["-std=c++20", "-Os", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
_HEADERS = ["include", "nanobind/include", "nanobind/ext/robin_map/include"]


def commands(root: Path) -> tuple[list[list[str]], list[str]]:
    """Those that compile, which may run together, and the one that links. They run in `root`."""
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    includes = [f"-I{folder}" for folder in [*_HEADERS, sysconfig.get_path("include")]]
    sources = sorted(str(path.relative_to(root)) for path in root.glob("python/native/*.cpp"))
    sources.append("nanobind/src/nb_combined.cpp")
    module = f"python/frit/_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    return (
        [[*compiler, *_FLAGS, *includes, "-c", each, "-o", f"{each}.o"] for each in sources],
        [*compiler, "-shared", *(f"{each}.o" for each in sources), "-Llib", "-lfrit", "-o", module],
    )

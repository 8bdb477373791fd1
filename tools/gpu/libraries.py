"""Lets a C++ program use the CUDA libraries that PyTorch brings, where there is no toolkit."""

import importlib.util
import os
import sysconfig
from pathlib import Path


def search_path() -> dict[str, str]:
    """The variable to add to the program's environment."""
    spec = importlib.util.find_spec("nvidia")
    packages = (spec and spec.submodule_search_locations) or []
    folders = [str(path) for package in packages for path in Path(package).glob("*/lib")]
    path = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
    return {"LD_LIBRARY_PATH": path} if path else {}


def disassembler() -> Path:
    """NVIDIA's, which comes with PyTorch's Triton."""
    return Path(sysconfig.get_path("platlib")) / "triton/backends/nvidia/bin/nvdisasm"

"""Prints one line of JSON that describes this machine and its software, for the report."""

import importlib.metadata
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import torch

_PACKAGES = re.compile(r"triton|torchvision|transformers|nvidia-(cuda-nvrtc|cublas).*")


def describe_gpu() -> dict[str, str]:
    gpu = torch.cuda.get_device_properties(0)
    facts = {
        "GPU": f"{gpu.name}, sm_{gpu.major}{gpu.minor}, "
        f"{gpu.multi_processor_count} multiprocessors, {gpu.total_memory / 2**30:.0f} GiB"
    }
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
        facts["Driver"] = subprocess.run(query, capture_output=True, text=True).stdout.strip()
    return facts


def describe() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {each.name: each.version for each in importlib.metadata.distributions()}
    packages = [f"{name} {versions[name]}" for name in sorted(versions) if _PACKAGES.match(name)]
    return {
        **(describe_gpu() if torch.cuda.is_available() else {}),
        "CPU": f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Packages": ", ".join([f"torch {torch.__version__}", *packages]),
    }


if __name__ == "__main__":
    print(json.dumps(describe()))

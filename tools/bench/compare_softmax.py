#!/usr/bin/env python3
"""Times softmax over 4096x512 in frit_bench and in eager PyTorch, in turns.

Needs `pip install torch`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import torch

TARGET_RATIO = 2


def frit_seconds(binary: Path, threads: int) -> float:
    result = subprocess.run(
        [binary, "--benchmark_filter=^softmax/", "--benchmark_format=json"],
        env=os.environ | {"FRIT_THREADS": str(threads)},
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(f"{binary} ended with {result.returncode}: {result.stderr}")
    return float(json.loads(result.stdout)["benchmarks"][0]["median_seconds"])


def pytorch_seconds() -> float:
    """Timed as frit_bench does: the median of 21 rounds of 10 calls, after one to warm up."""
    calls = 10
    x = torch.rand(4096, 512) * 2 - 1
    with torch.inference_mode():
        rounds = timeit.repeat(lambda: torch.softmax(x, -1), number=calls, repeat=22)
    return statistics.median(rounds[1:]) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_binary = Path(__file__).parents[2] / "build/bin/frit_bench"
    parser.add_argument("--binary", type=Path, default=default_binary)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    ours, theirs = [], []
    for _ in range(options.turns):
        ours.append(frit_seconds(options.binary, options.threads))
        theirs.append(pytorch_seconds())
    frit_time, pytorch_time = statistics.median(ours), statistics.median(theirs)
    print(f"Medians of {options.turns} turns on {options.threads} threads")
    print(f"frit {frit_time * 1e3:.3f} ms, PyTorch {torch.__version__} {pytorch_time * 1e3:.3f} ms")
    print(f"ratio {pytorch_time / frit_time:.2f}, target {TARGET_RATIO}")


if __name__ == "__main__":
    main()

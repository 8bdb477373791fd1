"""A process that benchmarks one workload, for run.py.

It compiles and checks alongside the tests and the other workers, and prints READY. A line on its
input then says that it has the machine to itself, and it times.
"""

import argparse
import faulthandler
import sys
import time
from pathlib import Path

import torch

from gpu.cases import CASES, DTYPES
from gpu.results import EAGER, FRIT, INDUCTOR, READY, TUNED
from gpu.side_by_side import Comparison


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=CASES)
    parser.add_argument("dtypes", nargs="+", choices=DTYPES)
    parser.add_argument("--folder", type=Path, required=True, help="where the results go")
    parser.add_argument("--tune-before", type=float, default=float("inf"), help="a Unix time")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    faulthandler.enable()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    case = CASES[options.workload]
    comparisons = [Comparison(case, dtype, options.rehearse) for dtype in options.dtypes]
    for name in (EAGER, FRIT, INDUCTOR, TUNED):
        for comparison in comparisons:
            print(f"checking {name} in {comparison.result.dtype}", flush=True)
            if name == TUNED and time.time() > options.tune_before:
                comparison.result.notes.append(f"no time was left for Inductor's {case.tuned_mode}")
            else:
                comparison.enter(name)
            comparison.result.save(options.folder)
    print(READY, flush=True)
    sys.stdin.readline()
    for comparison in comparisons:
        comparison.time()
        comparison.result.save(options.folder)


if __name__ == "__main__":
    main()

"""Compares frit with eager PyTorch on random programs with views, mutation and gradients."""

import argparse
import collections
import gc
import itertools
import sys
import warnings

import torch

from frit import FallbackWarning
from fuzz.programs.generate import generate
from fuzz.programs.judge import UnfitError, fault_of
from fuzz.programs.shrink import shrink
from fuzz.programs.themes import THEMES, theme_of


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--themes", nargs="+", choices=THEMES, default=THEMES, help="only these")
    parser.add_argument("--no-shrink", action="store_true", help="print a failure as it is")
    options = parser.parse_args()
    warnings.simplefilter("ignore", FallbackWarning)
    torch._dynamo.config.log_compilation_metrics = False
    gc.freeze()
    tally: collections.Counter[str] = collections.Counter()
    seeds = (seed for seed in itertools.count(options.seed) if theme_of(seed) in options.themes)
    for seed in itertools.islice(seeds, options.count):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # in case of a crash
        program = generate(seed)
        try:
            fault = fault_of(program)
        except UnfitError as reason:
            tally[f"skipped, as {reason}"] += 1
            continue
        tally["fail" if fault else "agree"] += 1
        if fault and not options.no_shrink:
            program = shrink(program)
            fault = fault_of(program) or fault
        if fault:
            print(f"--seed {seed} --count 1 fails:\n{program}\n{fault}\n", flush=True)
    print("; ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return int(tally["fail"] != 0)


if __name__ == "__main__":
    sys.exit(main())

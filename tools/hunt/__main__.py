"""Compares frit with eager PyTorch on random programs with views, mutation and gradients."""

import argparse
import collections
import sys

from hunt.generate import generate
from hunt.judge import UnfitError, fault_of, shrink


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    tally: collections.Counter[str] = collections.Counter()
    for seed in range(options.seed, options.seed + options.count):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # in case of a crash
        program = generate(seed)
        try:
            fault = fault_of(program)
        except UnfitError as reason:
            tally[f"skipped, as {reason}"] += 1
            continue
        tally["fail" if fault else "agree"] += 1
        if fault:
            least = shrink(program)
            print(f"--seed {seed} --count 1 fails. Shrunk,\n{least}\n{fault_of(least)}", flush=True)
    print("; ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return int(tally["fail"] != 0)


if __name__ == "__main__":
    sys.exit(main())

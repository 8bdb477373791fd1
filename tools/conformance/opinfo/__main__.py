"""Compares the frit backend with eager PyTorch on PyTorch's own OpInfo samples.

Run it as `PYTHONPATH=tools python -m conformance.opinfo`. It needs `pip install expecttest`.
Results are appended to a file as they come, and a later run skips what the file already holds.
"""

import argparse
import functools
import sys
from pathlib import Path

from conformance.opinfo import results, runner
from conformance.opinfo.check import check
from conformance.opinfo.jobs import chosen_jobs
from conformance.opinfo.results import Status


def parse_options() -> argparse.Namespace:
    statuses = [status.name.lower() for status in Status]
    parser = argparse.ArgumentParser(prog="opinfo", description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="names of OpInfos, or glob patterns")
    parser.add_argument("--modes", nargs="+", choices=results.MODES, default=results.MODES)
    parser.add_argument("--samples", type=int, default=3, help="how many for each op and mode")
    parser.add_argument("--every", action="store_true", help="take every sample")
    parser.add_argument("--first", action="store_true", help="take the first samples, not a spread")
    parser.add_argument("--results", type=Path, default=Path("build/opinfo.jsonl"))
    parser.add_argument("--rerun", nargs="+", choices=statuses, default=[], help="repeat these")
    parser.add_argument("--list", nargs="+", choices=statuses, default=[], help="also print these")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for one op and mode")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    chosen = chosen_jobs(options.modes, options.ops)
    runner.prepare_process()
    again = [Status[name.upper()] for name in options.rerun]
    pending = runner.unfinished(chosen, options.results, again)
    count = None if options.every else options.samples
    check_job = functools.partial(check, count=count, first=options.first)
    runner.run(pending, check_job, options.results, options.timeout)

    recorded = results.load(options.results)
    outcomes = [recorded[job.name, job.mode] for job in chosen]
    for result in outcomes:
        if result.failed or result.status.name.lower() in options.list:
            print(result)
    print(results.summary(outcomes))
    return int(any(result.failed for result in outcomes))


if __name__ == "__main__":
    sys.exit(main())

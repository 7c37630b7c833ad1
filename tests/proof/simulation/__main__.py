"""Run many seeds: `python -m tests.proof.simulation --seeds 10000 --jobs 2`."""

import argparse
import contextlib
import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .history import Violation
from .plan import TWISTS, WORKLOADS
from .runner import simulate, trace


def run(options, seed):
    """Returns the lines to print, some counts, and whether it failed."""
    try:
        world, report = simulate(seed, options.only, options.call), []
    except Exception as error:
        limit = 0 if isinstance(error, Violation) else None
        world = error.world
        report = [f"Seed {seed}: " + "".join(traceback.format_exception(error, limit=limit))]
    counts = Counter(calls=len(world.calls), records=world.database.tip().position)
    counts.update([*world.workloads, *(twist for twist in TWISTS if getattr(world.plan, twist))])
    return (trace(world) if options.trace else []) + report, counts, bool(report)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run them")
    parser.add_argument("--trace", action="store_true", help="print all that happened")
    parser.add_argument(
        "--only", action="append", choices=WORKLOADS, help="run these workloads in every seed"
    )
    parser.add_argument("--call", action="append", default=[], help="draw only these kinds of call")
    options = parser.parse_args()
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    seeds, failed, total = range(options.first, options.first + options.seeds), [], Counter()
    gc.freeze()
    with contextlib.ExitStack() as stack:
        each = map
        if options.jobs > 1:
            each = partial(stack.enter_context(ProcessPoolExecutor(options.jobs)).map, chunksize=10)
        for seed, (lines, counts, failure) in zip(
            seeds, each(partial(run, options), seeds), strict=True
        ):
            if lines:
                print(*lines, sep="\n", flush=True)
            total += counts
            failed += [seed] * failure
    shown = ", ".join(f"{total[name]} {name}" for name in ("calls", "records", *WORKLOADS, *TWISTS))
    print(f"{options.seeds} seeds: {shown}; failed seeds: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

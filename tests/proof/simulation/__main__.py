"""Run many seeds: `python -m tests.proof.simulation --seeds 10000`."""

import argparse
import sys
import traceback

from .history import Violation
from .runner import (
    simulate,
    simulate_actors,
    simulate_churn,
    simulate_derived,
    simulate_indexes,
    trace,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--trace", action="store_true", help="print all that happened")
    parser.add_argument("--actors", action="store_true", help="simulate messages and effects")
    parser.add_argument("--churn", action="store_true", help="simulate deletion and expiry")
    parser.add_argument("--indexes", action="store_true", help="simulate searches")
    parser.add_argument("--derived", action="store_true", help="simulate derived states")
    options = parser.parse_args()
    run = simulate_actors if options.actors else simulate
    run = simulate_indexes if options.indexes else run
    run = simulate_derived if options.derived else run
    run = simulate_churn if options.churn else run
    failed, calls, records = [], 0, 0
    for seed in range(options.first, options.first + options.seeds):
        try:
            world, report = run(seed), []
        except Exception as error:
            limit = 0 if isinstance(error, Violation) else None
            world, report = error.world, traceback.format_exception(error, limit=limit)
            failed.append(seed)
        if options.trace:
            print(*trace(world), sep="\n")
        if report:
            print(f"Seed {seed}:", "".join(report), flush=True)
        calls += len(world.calls)
        records += world.database.tip().position
    print(f"{options.seeds} seeds, {calls} calls, {records} records; failed seeds: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

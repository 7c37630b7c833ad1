"""Kill writers with SIGKILL and audit the ledger: `python -m tests.proof.crashes --kills 500`."""

import argparse
import logging
from collections import Counter

import pytest

from tests.proof import places, sabotage

from .killer import ACTORS, CHURN, WRITES, Round

KILLS_PER_LEDGER = 20


def crash(location, seed, kills, workload):
    with places.folder() as folder:
        try:
            return Round(location, folder, seed, workload).run(kills)
        except AssertionError as error:
            error.add_note(f"In the round with seed {seed}.")
            raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="how many on each kind of storage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", choices=["sqlite", "postgres"], help="the default is both")
    parser.add_argument("--location", help="an empty SQLite file or PostgreSQL schema to use")
    parser.add_argument("--sabotage", help="a function of sabotage.py to break the runtime with")
    parser.add_argument("--actors", action="store_true", help="send messages and run effects")
    parser.add_argument("--churn", action="store_true", help="delete, expire and remove")
    parser.add_argument("--lease", type=float, help="seconds, to wait less for the killed")
    options = parser.parse_args()
    workload = ACTORS if options.actors else CHURN if options.churn else WRITES
    if options.actors:
        logging.disable(logging.WARNING)  # of the messages and effects that fail on purpose
    if options.lease:
        sabotage.shorten_leases(pytest.MonkeyPatch(), options.lease)
    if options.sabotage:
        getattr(sabotage, options.sabotage)(pytest.MonkeyPatch())
    if options.location:
        print(dict(crash(options.location, options.seed, options.kills, workload)))
        return
    for kind in [options.storage] if options.storage else ["sqlite", "postgres"]:
        counts = Counter()
        with places.locations(kind) as fresh:
            for done in range(0, options.kills, KILLS_PER_LEDGER):
                with fresh() as location:
                    kills = min(KILLS_PER_LEDGER, options.kills - done)
                    counts.update(crash(location, options.seed + done, kills, workload))
        print(f"{kind}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()

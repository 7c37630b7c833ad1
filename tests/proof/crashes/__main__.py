"""Kill writers with SIGKILL and audit the ledger: `python -m tests.proof.crashes --kills 500`."""

import argparse
import logging
from collections import Counter

import pytest

from tests.proof import places, sabotage

from .killer import Round
from .writer import WORKLOADS


def crash(location, seed, kills, workloads):
    with places.folder() as folder:
        try:
            return Round(location, folder, seed, workloads).run(kills)
        except AssertionError as error:
            error.add_note(f"In the round with seed {seed}.")
            raise


def main(arguments=None):
    """Returns the counts of the last kind of storage."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="how many on each kind of storage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", choices=["sqlite", "postgres"], help="the default is both")
    parser.add_argument("--location", help="an empty SQLite file or PostgreSQL schema to use")
    parser.add_argument("--sabotage", help="a function of sabotage.py to break the runtime with")
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="not the whole mix")
    parser.add_argument("--per-ledger", type=int, default=20, help="kills before each audit")
    parser.add_argument("--lease", type=float, help="seconds, to wait less for the killed")
    options = parser.parse_args(arguments)
    if min(options.kills, options.per_ledger) < 1:
        parser.error("--kills and --per-ledger must be at least 1")
    workloads = options.only or list(WORKLOADS)
    logging.disable(logging.WARNING)  # of the messages and effects that fail on purpose
    if options.lease:
        sabotage.shorten_leases(pytest.MonkeyPatch(), options.lease)
    if options.sabotage:
        getattr(sabotage, options.sabotage)(pytest.MonkeyPatch())
    if options.location:
        counts = crash(options.location, options.seed, options.kills, workloads)
        print(dict(counts))
        return counts
    for kind in [options.storage] if options.storage else ["sqlite", "postgres"]:
        counts = Counter()
        with places.locations(kind) as fresh:
            for done in range(0, options.kills, options.per_ledger):
                with fresh() as location:
                    kills = min(options.per_ledger, options.kills - done)
                    counts.update(crash(location, options.seed + done, kills, workloads))
        print(f"{kind}: {dict(counts)}", flush=True)
    return counts


if __name__ == "__main__":
    main()

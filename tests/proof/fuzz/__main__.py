"""Fuzz the export reader or the inspector: `python -m tests.proof.fuzz exports --seconds 120`."""

import argparse
import contextlib
import itertools
import logging
import time
from collections import Counter
from functools import partial

from tests.proof import places
from tests.storages import SharedStorage

from .running import FUZZERS, fuzz, in_memory


@contextlib.contextmanager
def _shared(location):
    with location() as found:
        yield SharedStorage(found)


@contextlib.contextmanager
def _storages(kind):
    if kind == "memory":
        yield in_memory
        return
    with places.locations(kind, durable=False) as location:
        yield partial(_shared, location)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=FUZZERS)
    parser.add_argument("--seconds", type=float, default=120, help="0 runs one seed")
    parser.add_argument("--first", type=int, default=0, help="the seed to start with")
    parser.add_argument("--storage", choices=["memory", "sqlite", "postgres"], default="memory")
    options = parser.parse_args()
    logging.disable(logging.ERROR)  # of the work that fails on purpose
    counts = Counter()
    with _storages(options.storage) as fresh:
        ends = time.monotonic() + options.seconds
        for seed in itertools.count(options.first):
            counts += fuzz(options.fuzzer, seed, fresh)
            if time.monotonic() >= ends:
                break
    print(f"{counts.total():,} cases, seeds {options.first} to {seed}: {dict(counts)}")


if __name__ == "__main__":
    main()

"""Run mixed work and see that nothing grows: `python -m tests.proof.soak --minutes 10`."""

import argparse
import sys
from functools import partial

import trio

from tests.proof import places
from tests.storages import SharedStorage

from .gauges import grown, soak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    # PostgreSQL reuses space only after a vacuum, which by default comes once a minute.
    with places.locations(options.storage, autovacuum_naptime=1) as fresh, fresh() as location:
        run = partial(soak, SharedStorage(location), options.seed, seconds=options.minutes * 60)
        levels, calls = trio.run(run)
    print(f"{calls:,} calls on {options.storage}\n{'':22}{'early':>14}{'late':>14}")
    for name, (early, late) in levels.items():
        print(
            f"{name:22}{early:14,.0f}{late:14,.0f}  {'GREW' if name in grown(levels) else 'flat'}"
        )
    return bool(grown(levels))


if __name__ == "__main__":
    sys.exit(main())

"""Measure, and print Markdown tables: `python -m tests.benchmarks [PART ...]`."""

import argparse
import os
import platform
import sqlite3

from tests.benchmarks import (
    actors,
    bulk,
    calls,
    churn,
    cold,
    commands,
    derived,
    features,
    finding,
    headline,
    hosts,
    inspector,
    processes,
    scale,
    values,
    ycsb,
)
from tests.benchmarks.harness import effort

PARTS = {
    "headline": headline.headline,
    "cold": cold.cold,
    "million": cold.million,
    "bulk": bulk.bulk,
    "deletions": churn.deletions,
    "churn": churn.churn,
    "actors": actors.actors,
    "waiting": actors.waiting,
    "derived": derived.derived,
    "hosts": hosts.hosts,
    "inspector": inspector.routes,
    "postgres": headline.postgres,
    "distant": processes.distant,
    "features": features.features,
    "finding": finding.finding,
    "ycsb": ycsb.ycsb,
    "processes": processes.processes,
    "footprint": scale.footprint,
    "ledgers": scale.large_ledgers,
    "partitions": scale.many_partitions,
    "calls": calls.calls,
    "values": values.values,
    "commands": commands.commands,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("parts", nargs="*", help=f"all, or any of: {', '.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=effort.seconds, help="for each trial")
    parser.add_argument("--rounds", type=int, default=effort.rounds)
    parser.add_argument("--scale", type=float, default=effort.scale, help="of the large data sets")
    options = parser.parse_args()
    parts = list(PARTS) if options.parts == ["all"] else options.parts or ["headline"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    effort.seconds, effort.rounds, effort.scale = options.seconds, options.rounds, options.scale
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{versions}, {os.cpu_count()} cores, {effort.rounds} rounds of {effort.seconds:g} s")
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()

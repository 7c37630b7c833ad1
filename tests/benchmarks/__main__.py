"""Measure, and print Markdown tables: `python -m tests.benchmarks [PART ...]`."""

import argparse
import importlib
import os
import platform
import sqlite3
import subprocess
import sys

from tests.benchmarks.harness import effort

PARTS = {
    "headline": "headline.headline",
    "cold": "cold.cold",
    "million": "cold.million",
    "bulk": "bulk.bulk",
    "deletions": "churn.deletions",
    "churn": "churn.churn",
    "actors": "actors.actors",
    "waiting": "actors.waiting",
    "derived": "derived.derived",
    "hosts": "hosts.hosts",
    "inspector": "inspector.routes",
    "postgres": "headline.postgres",
    "distant": "processes.distant",
    "features": "features.features",
    "finding": "finding.finding",
    "ycsb": "ycsb.ycsb",
    "processes": "processes.processes",
    "footprint": "scale.footprint",
    "ledgers": "scale.large_ledgers",
    "partitions": "scale.many_partitions",
    "calls": "calls.calls",
    "caller": "one_caller.one_caller",
    "values": "values.values",
    "commands": "commands.commands",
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
    if len(parts) == 1:
        run(parts[0], options)
        return
    # The collector's passes walk the whole process, so no part shares one with another's peers.
    settings = [f"--{name}={getattr(options, name)}" for name in ("seconds", "rounds", "scale")]
    for part in parts:
        subprocess.run([sys.executable, "-m", "tests.benchmarks", part, *settings], check=True)


def run(part, options):
    effort.seconds, effort.rounds, effort.scale = options.seconds, options.rounds, options.scale
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    rounds = f"{effort.rounds} rounds of {effort.seconds:g} s"
    print(f"\n## {part}: {versions}, {os.cpu_count()} cores, {rounds}", flush=True)
    module, function = PARTS[part].split(".")
    getattr(importlib.import_module(f"tests.benchmarks.{module}"), function)()


if __name__ == "__main__":
    main()

"""The command line, timed as a whole process, on a small ledger and a large one."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from tests.benchmarks.bank import account, empty_storage, fill, name
from tests.benchmarks.harness import effort, table

_PROGRAM = Path(sys.executable).with_name("statesman-actors")


def _seconds(*arguments, output=subprocess.DEVNULL):
    start = time.perf_counter()
    subprocess.run([_PROGRAM, *arguments], stdout=output, check=True)
    return time.perf_counter() - start


def _column(kind, records):
    with (
        empty_storage(kind) as full,
        empty_storage(kind) as empty,
        tempfile.NamedTemporaryFile() as backup,
    ):
        trio.run(fill, full, records, records // 10)
        store, one = full.location, (account.path, name(1))
        return {
            "info": _seconds("info", store),
            "ls": _seconds("ls", store, account.path, "--json"),
            "get": _seconds("get", store, *one),
            "get --as-of": _seconds("get", store, *one, "--as-of", str(records // 2)),
            "history --diff": _seconds("history", store, *one, "--diff"),
            "manifest": _seconds("manifest", store),
            "verify": _seconds("verify", store),
            "export": _seconds("export", store, output=backup),
            "restore": _seconds("restore", empty.location, backup.name),
            "invalidate": _seconds("invalidate", store, *one),
            "release": _seconds("release", store),
        }


def commands():
    cases = [(kind, n) for kind in ("sqlite", "postgres") for n in (100, effort.sized(1_000_000))]
    columns = [_column(*case) for case in cases]
    rows = [[f"`{command}`", *(column[command] for column in columns)] for command in columns[0]]
    table("Seconds for a command", ["Command", *(f"{k}, {n:,} records" for k, n in cases)], rows)

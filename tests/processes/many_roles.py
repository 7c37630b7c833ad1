"""What the children of the many-process tests do."""

import contextlib
import os
import sqlite3
from pathlib import Path

import trio

import statesman_actors as sa
from statesman_actors._runtime.writes import lease
from statesman_actors.providers.postgres import limits
from statesman_actors.providers.sqlite.connection import SQLiteConnection
from tests.processes.many import meet


async def ask_source(load):
    return await load.deps()


counter = sa.State("counter", int, initial=0)
blob = sa.State("blob", str, partitioned=True)
rate = sa.State("rate", str, loader=ask_source, refresh=sa.Refresh(across_processes=True))

SHORT_LEASE = 2


def open_app(provider, deps=None):
    return sa.open_root("app", [counter, blob, rate], provider, deps=deps)


async def increment(root, **options):
    return await root.handle(counter).update(lambda count: count + 1, **options)


async def open_and_write(line, storage, namespace):
    await meet(line)
    async with open_app(storage.provider(namespace=namespace)) as root:
        return (await increment(root)).value


async def count_until_told(line, storage, quota):
    """Reports when it has made its quota, and competes on, so that no rival gets a free run."""
    async with open_app(storage.provider()) as root:
        await meet(line)
        values = [(await increment(root)).value for _ in range(quota)]
        line.send("quota")
        while not line.has_news():
            values.append((await increment(root)).value)
        return values


async def stall_in_transaction(line, storage, paused_holder=limits.PAUSED_HOLDER):
    """Stores a record, and holds back the commit until told. Then it writes once more."""
    limits.PAUSED_HOLDER = paused_holder
    provider = storage.provider()
    provider.takes_plans = False  # a plan never leaves its sender holding the lock
    write = provider.write

    def stalling(work, tx):
        start = tx.tip().position
        result = work(tx)
        if tx.stamp(start) is not None:
            provider.write = write
            line.send("stalled")
            line.wait()
        return result

    async with open_app(provider) as root:
        provider.write = lambda work: write(lambda tx: stalling(work, tx))
        try:
            line.send((await increment(root, metadata={"by": "staller"})).value)
        except sa.ProviderError as error:
            line.send(error)
        return (await increment(root)).value


async def load_rate(line, storage, lease_seconds=lease.LEASE_SECONDS):
    """The test plays the source: it gets "loading", and answers with the value."""

    async def source():
        line.send("loading")
        return await line.receive()

    lease.LEASE_SECONDS = lease_seconds
    async with open_app(storage.provider(), source) as root:
        await meet(line)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_report_waiting, line, root)
            value = (await root.handle(rate).get(sa.Read.FRESH)).value
            nursery.cancel_scope.cancel()
        return value


async def _report_waiting(line, root):
    """It has missed, and has looked at the lease several times since."""
    checks = root.statistics().head_checks
    while root.statistics().head_checks < checks + 5:
        await trio.sleep(0.01)
    line.send("waiting")


async def consume(line, storage, journal):
    def handle(change):
        with open(journal, "a") as file:
            file.write(f"{os.getpid()} {change.current.value}\n")
        line.send(change.current.value)

    lease.LEASE_SECONDS = SHORT_LEASE
    async with open_app(storage.provider()) as root, trio.open_nursery() as nursery:
        await nursery.start(root.consume, "mailer", handle, counter)
        line.send("ready")


async def fill_the_wal(line, storage, name, count, size):
    """Returns the largest WAL seen, and for each checkpoint whether a commit could have raced."""
    execute, races, largest = SQLiteConnection.execute, [], 0

    def watched(connection, sql, parameters=()):
        if "wal_checkpoint" in sql:
            races.append(_can_write(storage.location))
        elif sql == "COMMIT" and execute(connection, "PRAGMA wal_autocheckpoint") != [(0,)]:
            races.append(True)
        return execute(connection, sql, parameters)

    SQLiteConnection.execute = watched
    async with open_app(storage.provider()) as root:
        await meet(line)
        for number in range(count):
            await root.handle(blob, name).set(str(number).ljust(size))
            largest = max(largest, Path(f"{storage.location}-wal").stat().st_size)
        await root.handle(blob, f"{name} erased").set("secret")
        await root.handle(blob, f"{name} erased").erase()
    return largest, races


def _can_write(path):
    with contextlib.closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other:
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
        return True

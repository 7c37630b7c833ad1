"""Playing other machines in one test: their providers, their clocks, and a restored copy."""

import contextlib
import copy
import sqlite3
from unittest import mock

import trio

from statesman_actors._runtime import clock
from tests.living.domain import opened

HOUR = 3600


def client(storage):
    """One more process's provider. On memory it has to be told that it is not alone."""
    provider = storage.twin()
    provider.shared = True
    return provider


class Clock:
    """A machine's wall clock, `ahead` seconds off the true one. It may be set at any time."""

    def __init__(self, ahead):
        self.ahead = ahead

    @contextlib.asynccontextmanager
    async def opened(self, provider, *states, **options):
        true = clock.wall_clock()

        def now():
            return true() + round(self.ahead * 1e6)

        async with contextlib.AsyncExitStack() as stack:
            with mock.patch.object(clock, "wall_clock", lambda: now):
                root = await stack.enter_async_context(opened(provider, *states, **options))
            yield root


async def until(condition, seconds=20):
    """Wait for what only polling brings about. `condition` may be async."""
    with trio.fail_after(seconds):
        while not (await met if hasattr(met := condition(), "__await__") else met):
            await trio.sleep(0.02)


def back_up(storage):
    """Copy the storage. Returns a function that puts the copy back under whoever has it open."""
    if storage.kind == "memory":
        tables = vars(storage.provider()._store)
        saved = copy.deepcopy(tables)
        return lambda: tables.update(copy.deepcopy(saved))
    return (_back_up_sqlite if storage.kind == "sqlite" else _back_up_postgres)(storage.location)


def _back_up_sqlite(path):
    def transfer(source, target):
        with (
            contextlib.closing(sqlite3.connect(source)) as reader,
            contextlib.closing(sqlite3.connect(target)) as writer,
        ):
            reader.backup(writer)

    transfer(path, f"{path}.copy")
    return lambda: transfer(f"{path}.copy", path)


def _back_up_postgres(url):
    import psycopg

    tables = "namespaces", "heads", "records", "cells"
    with psycopg.connect(url) as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in tables:
            connection.execute(f"CREATE TABLE copy_{table} AS TABLE statesman_{table}")

    def restore():
        with psycopg.connect(url) as connection:
            for table in tables:
                connection.execute(f"DELETE FROM statesman_{table}")
                connection.execute(
                    f"INSERT INTO statesman_{table} OVERRIDING SYSTEM VALUE TABLE copy_{table}"
                )

    return restore

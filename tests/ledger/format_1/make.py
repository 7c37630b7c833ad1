"""How ledger.sql and export.jsonl were made: `python -m tests.ledger.format_1.make FOLDER`.

They stand for what users of format 1 have on disk, so a released pair is never made again.
Both are taken while the roots are open, so they also hold a lease and a writer's claim.
"""

import contextlib
import logging
import sqlite3
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest import mock

import trio
from trio.testing import MockClock

import statesman_actors as sa
from statesman_actors.testing import settle

from . import states as s


async def write_accounts(root):
    first, gone = root.handle(s.account, "first"), root.handle(s.account, "gone")
    await root.handle(s.limit, "a").set(None)
    await first.set(10, metadata={"by": "teller"}, idempotency_key="opening")
    await first.dispatch(s.Deposit(5), idempotency_key="deposit")
    await s.transfer(root)
    await gone.set(99, idempotency_key="erased")
    await gone.erase()
    await root.handle(s.account, "naïve\t/'%").set(1)
    await root.handle(s.account, "naïve\t/'%").clear()


async def write_limits(root):
    before = await root.handle(s.limit, "b").set(1)
    await root.handle(s.limit, "b").set(2)
    await root.handle(s.limit, "c").set(3)
    await root.revert(s.limit, to=before.position)


async def write_rates(root, source):
    source.update(stale=1.5, lasting=sa.Loaded(2.5, s.AGES), void=3.5, failed=4.5)
    for partition in source:
        await root.handle(s.rate, partition).refresh()
    source["failed"] = LookupError("no quote")
    await root.handle(s.rate, "failed").refresh()
    await root.invalidate(s.rate, "v")


async def write_the_rest(root):
    for partition, delay in {"fired": 0, "overdue": 3600, "later": s.AGES}.items():
        await root.handle(s.alarm, partition).set(s.Alarm(s.START + timedelta(seconds=delay)))
    await settle(root)
    await root.handle(s.profile).set(s.PROFILE)
    await root.handle(s.secret).set("old")
    await root.handle(s.secret).set("new", idempotency_key="secret")
    for number in range(1, 5):
        await root.handle(s.recent).set(number)
    await root.prune()


async def make(database, folder):
    def provider(**options):
        return sa.SQLiteProvider(database, retention=s.RETENTION, **options)

    async with sa.open_root("shop", [s.price_in_euros], provider()) as root:
        await root.handle(s.price_in_euros).set(3)
    source, claiming = {}, provider(namespace="claimed", single_writer=True)
    async with (
        sa.open_root("shop", s.STATES, provider(), deps=source, idempotency_window=s.AGES) as root,
        sa.open_root("shop", [s.account], claiming) as other,
        trio.open_nursery() as nursery,
    ):
        trio.lowlevel.current_clock().jump(1)
        await other.handle(s.account, "first").set(1000)
        await write_accounts(root)
        await write_limits(root)
        await write_rates(root, source)
        await write_the_rest(root)
        await nursery.start(root.consume, "outbox", stop_after_revision_2, s.account)
        await trio.testing.wait_all_tasks_blocked()
        await settle(root)
        await sa.export(provider(read_only=True), folder / "export.jsonl")
        with contextlib.closing(sqlite3.connect(database)) as connection:
            dump = "".join(f"{statement}\n" for statement in connection.iterdump())
        (folder / "ledger.sql").write_text(f"PRAGMA journal_mode = WAL;\n{dump}", encoding="utf-8")
        nursery.cancel_scope.cancel()


def stop_after_revision_2(change):
    if change.current.revision > 2:
        raise ConnectionError("the cursor stays before this change")


if __name__ == "__main__":
    logging.disable()
    now = mock.patch(
        "statesman_actors._runtime.clock.time_ns", lambda: int(s.START.timestamp()) * 10**9
    )
    with tempfile.TemporaryDirectory() as scratch, now:
        trio.run(make, Path(scratch, "ledger.db"), Path(sys.argv[1]), clock=MockClock())

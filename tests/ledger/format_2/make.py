"""How the files here were made: `python -m tests.ledger.format_2.make FOLDER`.

They stand for what users of format 2 have on disk, so once released they are never made again.
The same calls run on SQLite (ledger.sql) and on PostgreSQL (postgres.sql and export.jsonl): first
those of format 1's fixture, and then those of `story`. The files are taken while roots are open,
so they also hold leases and a writer's claim.
"""

import contextlib
import logging
import re
import sqlite3
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import trio
from trio.testing import MockClock

import statesman_actors as sa
from statesman_actors.otel import OpenTelemetry
from statesman_actors.testing import settle
from tests.postgres_cluster import Cluster, binaries
from tests.storages import SharedStorage

from ..format_1 import make as shop
from ..format_1 import states as s
from . import states as d
from . import story


def opened(name, states, storage, **options):
    provider = storage.provider(retention=s.RETENTION)
    return sa.open_root(name, states, provider, idempotency_window=s.AGES, **options)


async def open_the_shop(storage):
    async with opened("shop", [s.price_in_euros], storage) as root:
        await root.handle(s.price_in_euros).set(3)
    source = {}
    async with opened("shop", s.STATES, storage, deps=source) as root:
        trio.lowlevel.current_clock().jump(1)
        await shop.write_accounts(root)
        await shop.write_limits(root)
        await shop.write_rates(root, source)
        await shop.write_the_rest(root)


async def open_the_depot(storage):
    async with opened("depot", d.EARLIER_STATES, storage) as root:
        await story.write_with_earlier_code(root)
    for states in [d.login, d.ratio], [d.login]:
        async with opened("depot", d.STATES, storage) as root, trio.open_nursery() as nursery:
            await nursery.start(root.consume, "audit", lambda _: None, *states)
            await settle(root)
            nursery.cancel_scope.cancel()
    async with opened("depot", d.STATES, storage) as root:
        await settle(root)
        await story.write_values(root)
        await story.write_deadlines(root)
        await story.delete(root)


async def leave_a_result_to_newer_code(storage):
    async with opened("depot", [producer := d.parcel(None, 2)], storage) as root:
        await root.handle(producer).update(lambda _: sa.Step(("packed",), effects=[d.Ship("tea")]))
    async with opened("depot", [d.parcel(d.carry_out, 1)], storage, deps=d.Outside()) as root:
        await settle(root)


async def write_from_a_clock_that_is_ahead(storage):
    async with opened("depot", [d.member], storage) as root:
        await root.handle(d.member, "ahead").set("ahead")


async def leave_all_open(storage, folder):
    outside = d.Outside()
    claiming = storage.provider(namespace="claimed", retention=s.RETENTION, single_writer=True)
    async with (
        opened("shop", [s.account], storage) as root,
        opened("depot", d.STATES, storage, deps=outside, instruments=[OpenTelemetry()]) as depot,
        sa.open_root("shop", [s.account], claiming) as other,
        trio.open_nursery() as nursery,
    ):
        await other.handle(s.account, "first").set(1000)
        await depot.prune()
        await story.expire_behind_the_log(depot)
        await nursery.start(root.consume, "outbox", shop.stop_after_revision_2, s.account)
        await trio.testing.wait_all_tasks_blocked()
        await settle(root)
        await story.leave_stuck_work(depot, outside)
        await story.leave_waiting_work(depot, outside)
        await (save_postgres if storage.kind == "postgres" else save_sqlite)(storage, folder)
        nursery.cancel_scope.cancel()


async def save_sqlite(storage, folder):
    with contextlib.closing(sqlite3.connect(storage.location)) as connection:
        dump = "".join(f"{statement}\n" for statement in connection.iterdump())
    (folder / "ledger.sql").write_text(f"PRAGMA journal_mode = WAL;\n{dump}", encoding="utf-8")


async def save_postgres(storage, folder):
    """The dump loses its settings and its schema's name, so that it loads into any schema."""
    await sa.export(
        storage.provider(retention=s.RETENTION, read_only=True), folder / "export.jsonl"
    )
    command = [binaries() / "pg_dump", "--inserts", "--no-owner", storage.location]
    dump = (await trio.run_process(command, capture_stdout=True)).stdout.decode()
    dump = re.sub(r"(?m)^(--.*|SET .*|SELECT pg_catalog.set_config.*|\\.*|)\n", "", dump)
    (folder / "postgres.sql").write_text(dump.replace("public.", ""), encoding="utf-8")


def make(storage, folder):
    for seconds, stage in [
        (0, open_the_shop),
        (10, open_the_depot),
        (20, leave_a_result_to_newer_code),
        (600, write_from_a_clock_that_is_ahead),
        (200, partial(leave_all_open, folder=folder)),
    ]:
        now = (int(s.START.timestamp()) + seconds) * 10**9
        with mock.patch("statesman_actors._ledger.session.time_ns", return_value=now):
            trio.run(stage, storage, clock=MockClock())


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch, Cluster(durable=False) as cluster:
        for location in Path(scratch, "ledger.db"), cluster.url:
            make(SharedStorage(location), Path(sys.argv[1]))

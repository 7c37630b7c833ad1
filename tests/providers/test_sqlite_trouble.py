"""SQLite on a full disk, behind another program's lock, and beside a busy event loop."""

import contextlib
import sqlite3
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite import upkeep
from tests.runtime.writers import Add, Call, counter, open_app, passes, stored
from tests.storages import SharedStorage

text = sa.State("text", str, partitioned=True)


@contextlib.contextmanager
def disk_with_room_for(size):
    """It limits the whole process, so only a child may use it."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def fill_the_disk(path):
    async def fill():
        while True:
            returned.append((await handle.set(str(len(returned)).ljust(50_000))).value)

    returned = []
    async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
        handle = root.handle(text, "a")
        with disk_with_room_for(500_000):
            for _ in range(3):
                with pytest.raises(sa.ProviderError, match=r"app:text\['a'\].*full"):
                    await fill()
            assert len(returned) > 3
            assert (await handle.get()).value == returned[-1]
        returned.append((await handle.set("there is room again")).value)
    async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
        assert [s.value for s in await root.handle(text, "a").history()] == returned[::-1]


async def create_on_a_full_disk(path):
    for size in (0, 5_000, 40_000):
        with disk_with_room_for(size), pytest.raises(sa.ProviderError, match="full"):
            async with open_app(sa.SQLiteProvider(path)):
                pass
    async with open_app(sa.SQLiteProvider(path)) as root:
        assert (await root.handle(counter, "a").set(1)).position == 1


async def close_on_a_full_disk(path):
    """The WAL has room, but the database cannot grow to take it in."""
    for partition, room in [("a", 10_000_000), ("b", 700_000)]:
        with disk_with_room_for(room):
            async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
                await root.handle(text, partition).set(partition * 500_000)
    assert Path(f"{path}-wal").exists()
    async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
        assert (await root.handle(text, "b").get()).value == "b" * 500_000


@pytest.mark.parametrize("scenario", [fill_the_disk, create_on_a_full_disk, close_on_a_full_disk])
def test_a_full_disk_loses_nothing_and_work_resumes_once_there_is_room(tmp_path, scenario):
    path = tmp_path / "ledger.db"
    child = subprocess.run(
        [sys.executable, "-m", "tests.providers.test_sqlite_trouble", scenario.__name__, path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (child.returncode, child.stderr) == (0, "")
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@contextlib.contextmanager
def exclusive(path):
    """On a file that is not in WAL mode yet, this keeps out readers too."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


async def test_opening_waits_for_another_programs_lock_and_can_be_cancelled(tmp_path, nursery):
    storage = SharedStorage(tmp_path / "ledger.db")
    with exclusive(storage.location):
        patient, hasty = Call(nursery, stored, storage), Call(nursery, stored, storage)
        await passes(200)
        hasty.cancel()
        assert (await hasty.end(), patient.outcome) == ("cancelled", "waiting")
    assert await patient.end() == []


async def test_opening_gives_up_on_a_lock_after_30_seconds(tmp_path, autojump_clock):
    storage = SharedStorage(tmp_path / "ledger.db")
    autojump_clock.rate = 100
    with exclusive(storage.location), pytest.raises(sa.ProviderError, match=r"locked.*30 s"):
        await stored(storage)
    assert trio.current_time() >= 30


async def test_another_programs_long_read_holds_up_no_write(tmp_path):
    path = tmp_path / "ledger.db"
    async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("BEGIN")
            count = "SELECT COUNT(*) FROM statesman_current"
            assert db.execute(count).fetchall() == [(0,)]
            for number in range(12):  # enough to call for a checkpoint
                await root.handle(text, str(number)).set("x" * 2**20)
            assert db.execute(count).fetchall() == [(0,)]
        assert len(await root.partitions(text)) == 12


async def test_a_writer_that_loses_a_race_and_gives_up_does_not_keep_the_lock(tmp_path):
    storage = SharedStorage(tmp_path / "ledger.db")
    async with open_app(storage.provider()) as one, open_app(storage.provider()) as two:
        await one.handle(counter, "a").set(1)
        await two.handle(counter, "a").set(2)
        with trio.CancelScope() as scope:
            await one.handle(counter, "a").update(lambda n: scope.cancel() or n if n == 2 else n)
        assert scope.cancelled_caught
        assert (await two.handle(counter, "a").dispatch(Add())).value == 3


async def test_storage_makes_progress_beside_a_busy_event_loop(tmp_path):
    """A thread that starves for the GIL needs hundreds of these passes for each call."""

    async def compute():
        nonlocal count
        while True:
            until = time.thread_time() + 0.001
            while time.thread_time() < until:
                pass
            count += 1
            await trio.lowlevel.checkpoint()

    count, needed = 0, []
    async with (
        open_app(sa.SQLiteProvider(tmp_path / "ledger.db")) as root,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(compute)
        for number in range(15):
            before = count
            await root.handle(counter, str(number)).dispatch(Add())  # a read, then a write
            needed.append(count - before)
        nursery.cancel_scope.cancel()
    assert statistics.median(needed) < 100


async def test_a_batch_takes_as_many_statements_as_one_write(tmp_path, monkeypatch):
    """The thread has to win the GIL back after each statement."""

    def connect(*args, **options):
        (db := real(*args, **options)).set_trace_callback(statements.append)
        return db

    async def statements_for(partitions):
        handles = [root.handle(counter, partition) for partition in partitions]
        statements.clear()
        await root.capture(*handles)
        await root.transact(handles, lambda tx: [tx.set(handle, 1) for handle in handles])
        return len(statements)

    statements, real = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    monkeypatch.setattr(upkeep, "INTERVAL", 3600)  # its statements belong to no write
    async with open_app(sa.SQLiteProvider(tmp_path / "ledger.db")) as root:
        assert 0 < await statements_for(["a"]) == await statements_for(map(str, range(300)))


async def test_the_event_loop_goes_on_while_storage_works(tmp_path, nursery):
    path = tmp_path / "ledger.db"
    async with open_app(sa.SQLiteProvider(path)) as root:
        with exclusive(path):
            call = Call(nursery, root.handle(counter, "a").set, 1)
            await passes(500)
            assert call.outcome == "waiting"
        assert (await call.end()).value == 1


if __name__ == "__main__":
    trio.run(globals()[sys.argv[1]], sys.argv[2])


@pytest.mark.parametrize("error", [MemoryError(), sqlite3.OperationalError("disk I/O error")])
@pytest.mark.parametrize("committed", [True, False])
async def test_the_outcome_of_a_commit_that_raised_is_looked_up(
    tmp_path, monkeypatch, error, committed
):
    class Failing(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if sql == "COMMIT" and errors:
                super().execute("COMMIT" if committed else "ROLLBACK")
                raise errors.pop()
            return super().execute(sql, *parameters)

    errors, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, factory=Failing, **k))
    async with sa.open_root("app", [text], sa.SQLiteProvider(tmp_path / "ledger.db")) as root:
        handle = root.handle(text, "a")
        await handle.set("old")
        errors.append(error)
        with contextlib.nullcontext() if committed else pytest.raises(sa.ProviderError):
            await handle.set("new")
        assert not errors
        assert [s.value for s in await handle.history()] == ["new"] * committed + ["old"]

"""A reader that stays open keeps SQLite's WAL from being written back or emptied."""

import contextlib
import sqlite3

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite import upkeep

note = sa.State("note", str, partitioned=True)
SECRET = "erase-me"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def checkpoints(monkeypatch):
    def connect(*args, **options):
        db = real(*args, **options)
        db.set_trace_callback(lambda sql: "wal_checkpoint" in sql and found.append(sql))
        return db

    found, real = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    return found


def open_app(provider):
    return sa.open_root("app", [note], provider)


@contextlib.contextmanager
def long_read(path):
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN").execute("SELECT * FROM statesman_current").fetchall()
        yield


def holds_secret(path):
    return any(SECRET.encode() in file.read_bytes() for file in path.parent.iterdir())


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


async def test_commits_do_not_each_retry_the_checkpoint(path, checkpoints, caplog):
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        with long_read(path):
            await root.handle(note, "big").set("x" * upkeep.WAL_BYTES)
            for number in range(300):
                await root.handle(note, "a").set(str(number))
            assert len(checkpoints) < 150
            assert (provider.setbacks(), caplog.text) == ([], "")
        await until(lambda: path.stat().st_size > upkeep.WAL_BYTES)
    assert (await sa.verify(sa.SQLiteProvider(path))).records == 301


async def test_the_commits_in_a_wal_that_was_extended_survive_a_crash(path, tmp_path):
    async with open_app(sa.SQLiteProvider(path)) as root:
        with long_read(path):
            await root.handle(note, "big").set("x" * upkeep.WAL_BYTES)
            for number in range(150):
                await root.handle(note, "a").set(str(number))
            for suffix in "", "-wal":
                left = path.with_name(f"ledger.db{suffix}").read_bytes()
                (tmp_path / f"crashed.db{suffix}").write_bytes(left)
    found = await sa.verify(sa.SQLiteProvider(tmp_path / "crashed.db"))
    assert (found.records, found.problems) == (151, ())


async def test_erases_do_not_each_wait_for_the_reader_and_finish_by_themselves(
    path, checkpoints, caplog
):
    async with open_app(sa.SQLiteProvider(path)) as root:
        handles = [root.handle(note, str(number)) for number in range(4)]
        for handle in handles:
            await handle.set(SECRET)
        with long_read(path):
            await handles[0].erase()
            checkpoints.clear()
            for handle in handles[1:]:
                await handle.erase()
            assert len(checkpoints) < 30
            assert holds_secret(path)
        await until(lambda: not holds_secret(path))
    assert caplog.text.count("still holds erased bytes") == 1


async def test_deletions_that_keep_meeting_readers_do_not_each_warn(path, caplog):
    async with open_app(sa.SQLiteProvider(path)) as root:
        for name in "ab":
            await root.handle(note, name).set(SECRET)
            with long_read(path):
                await root.handle(note, name).delete()
                assert holds_secret(path)
            await until(lambda: not holds_secret(path))
    assert caplog.text.count("still holds erased bytes") == 1


@pytest.mark.parametrize("other", ["is open", "opens later"])
async def test_another_writer_finishes_the_scrub_of_one_that_has_closed(path, other):
    async with contextlib.AsyncExitStack() as outer:
        if other == "is open":
            await outer.enter_async_context(open_app(sa.SQLiteProvider(path)))
        with contextlib.ExitStack() as reading:
            async with open_app(sa.SQLiteProvider(path)) as root:
                await root.handle(note, "a").set(SECRET)
                reading.enter_context(long_read(path))
                await root.handle(note, "a").erase()
            assert holds_secret(path)
        if other == "opens later":
            await outer.enter_async_context(open_app(sa.SQLiteProvider(path)))
        await until(lambda: not holds_secret(path))


async def test_a_scrub_that_is_long_overdue_is_a_setback(path, monkeypatch):
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        await root.handle(note, "a").set(SECRET)
        with long_read(path):
            await root.handle(note, "a").erase()
            assert provider.setbacks() == []
            monkeypatch.setattr(upkeep, "_OVERDUE", 0)
            assert ["erased bytes" in str(s.error) for s in provider.setbacks()] == [True]
        await until(lambda: not provider.setbacks())
        assert not holds_secret(path)

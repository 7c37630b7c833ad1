"""Values that are too large to travel inside a batch's JSON, and what erasing leaves of any."""

import contextlib
import sqlite3

import pytest

import statesman_actors as sa
from statesman_actors.providers.sql.writer import _BULKY_BYTES
from statesman_actors.providers.sqlite import connection
from statesman_actors.testing import FaultyProvider
from tests.postgres_cluster import sql

note = sa.State("note", str, partitioned=True)
token = sa.State("token", str, partitioned=True, sensitive=True)

MARK = "erase-me"
SIZES = [100, _BULKY_BYTES - 1, _BULKY_BYTES, _BULKY_BYTES + 1, 1_000_000]


def text(size, word=MARK):
    """A value whose JSON has exactly that many bytes."""
    return "é" + (word * size)[: size - 4]


def holding(folder):
    return sorted(file.name for file in folder.iterdir() if MARK.encode() in file.read_bytes())


def open_app(provider):
    return sa.open_root("app", [note, token], provider)


async def test_sizes_around_the_boundary_share_a_commit_in_any_namespace(shared):
    values = {str(size): text(size, f"{size};") for size in SIZES}
    for namespace in "first", "second":
        async with open_app(shared.provider(namespace=namespace)) as root:
            handles = {root.handle(note, name): value for name, value in values.items()}
            await root.transact(
                list(handles), lambda tx, h=handles: [tx.set(*i) for i in h.items()]
            )
            await root.invalidate(note)
    for namespace in "first", "second":
        async with open_app(shared.provider(namespace=namespace)) as root:
            for name, value in values.items():
                assert [s.value for s in await root.handle(note, name).history()] == [value] * 2
        assert (await sa.verify(shared.provider(namespace=namespace))).problems == ()


async def test_a_large_value_that_is_rolled_back_leaves_no_record(shared):
    async with open_app(faulty := FaultyProvider(shared.provider())) as root:
        faulty.lose_answer(committed=False)
        with pytest.raises(sa.ProviderError, match="did not happen"):
            await root.handle(note, "a").set(text(1_000_000))
        assert (await root.handle(note, "a").set("small")).revision == 1
    found = await sa.verify(shared.provider())
    assert (found.records, found.problems) == (1, ())


@pytest.mark.parametrize("count", [1, 3])
async def test_a_large_value_that_the_server_refuses_fails_its_whole_commit(postgres, count):
    async with open_app(postgres.provider()) as root:
        sql(postgres.location, "ALTER TABLE statesman_records ADD CHECK (value NOT LIKE '%bad%')")
        handles = [root.handle(note, str(n)) for n in range(count)]
        values = [text(500_000, word) for word in ("bad", "good", "good")]
        with pytest.raises(sa.ProviderError, match="check constraint") as caught:
            await root.transact(handles, lambda tx: list(map(tx.set, handles, values)))
        assert type(caught.value) is sa.ProviderError
        assert (await handles[0].set(values[1])).position == 1


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("state", [note, token], ids=["plain", "sensitive"])
async def test_erase_leaves_no_bytes_in_the_files(tmp_path, state, size):
    async with open_app(sa.SQLiteProvider(tmp_path / "app.db")) as root:
        for n in range(3):
            await root.handle(state, "a").set(text(size), idempotency_key=str(n))
            await root.handle(state, "b").set(text(size, "kept"))
        await root.handle(state, "a").erase()
        assert holding(tmp_path) == []


@pytest.mark.parametrize("size", SIZES)
async def test_a_replaced_sensitive_value_is_in_no_file_after_closing(tmp_path, size):
    for value in text(size), "new":
        async with open_app(sa.SQLiteProvider(tmp_path / "app.db")) as root:
            await root.handle(token, "a").set(value, idempotency_key=value[:5])
        assert bool(holding(tmp_path)) == (value != "new")


@pytest.mark.parametrize("then", ["commit", "close"])
async def test_an_erase_that_a_reader_holds_back_is_logged_and_finished_later(
    tmp_path, monkeypatch, caplog, then
):
    monkeypatch.setattr(connection, "_SCRUB_ATTEMPT", 0.01)
    async with contextlib.AsyncExitStack() as stack:
        reader = stack.enter_context(contextlib.closing(sqlite3.connect(tmp_path / "app.db")))
        async with open_app(sa.SQLiteProvider(tmp_path / "app.db")) as root:
            await root.handle(note, "a").set(text(100))
            reader.execute("BEGIN").execute("SELECT * FROM statesman_current").fetchall()
            await root.handle(note, "a").erase()
            await root.handle(note, "b").set("while the reader stays")
            assert MARK.encode() in (tmp_path / "app.db-wal").read_bytes()
            reader.rollback()
            if then == "commit":
                await root.handle(note, "b").set("after it")
                assert holding(tmp_path) == []
        assert holding(tmp_path) == []
    assert caplog.text.count("still holds erased bytes") == 1

"""The SQLite file: how it is made, what it shows to other tools, and which files are refused."""

import contextlib
import json
import os
import sqlite3
import stat
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
import sqlite_utils

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import WAL_BYTES
from tests.runtime.writers import Add, counter, open_app
from tests.threads import own_threads


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


async def deposit(path, **options):
    async with open_app(sa.SQLiteProvider(path, **options)) as root:
        return (await root.handle(counter, "a").dispatch(Add())).value


async def refused(path, message, **options):
    threads = own_threads()
    with pytest.raises(sa.ProviderError, match=message) as caught:
        await deposit(path, **options)
    assert own_threads() == threads
    return str(caught.value)


def test_making_a_provider_does_no_io(path):
    threads = own_threads()
    sa.SQLiteProvider(path)
    assert (contents(path.parent), own_threads()) == ({}, threads)


@pytest.mark.parametrize("name", ["", ":memory:"])
def test_a_name_that_is_no_file_is_refused(name):
    with pytest.raises(ValueError, match="MemoryProvider"):
        sa.SQLiteProvider(name)


async def test_new_files_are_for_their_owner_only_and_one_file_remains(path):
    previous = os.umask(0)
    try:
        async with open_app(sa.SQLiteProvider(path)) as root:
            await root.handle(counter, "a").set(1)
            modes = {f.name: stat.S_IMODE(f.stat().st_mode) for f in path.parent.iterdir()}
    finally:
        os.umask(previous)
    assert modes == dict.fromkeys(["ledger.db", "ledger.db-wal", "ledger.db-shm"], 0o600)
    assert list(contents(path.parent)) == ["ledger.db"]


async def test_an_existing_file_keeps_its_permissions(path):
    path.touch()
    path.chmod(0o640)
    await deposit(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


async def test_every_connection_is_in_wal_mode_and_syncs_fully(path, monkeypatch):
    def connect(*args, **options):
        connections.append(real(*args, **options))
        return connections[-1]

    connections, real = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    async with open_app(sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        asked = "SELECT * FROM pragma_journal_mode, pragma_synchronous"
        assert {db.execute(asked).fetchall()[0] for db in connections} == {("wal", 2)}
    for db in connections:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            db.execute("SELECT 1")


async def test_no_sqlite_utils_plugin_touches_a_connection(path):
    class Plugin:
        @sqlite_utils.hookimpl
        def prepare_connection(self, conn):
            touched.append(conn)

    touched, plugin = [], Plugin()
    sqlite_utils.plugins.pm.register(plugin)
    try:
        await deposit(path)
        assert touched == []
        sqlite_utils.Database(path).close()
        assert len(touched) == 1
    finally:
        sqlite_utils.plugins.pm.unregister(plugin)


async def test_the_view_shows_each_head_to_sqlite_utils_while_the_root_is_open(path):
    async def fail(load):
        raise OSError("down")

    tags = sa.State("tags", dict[str, list[int]])
    broken = sa.State("broken", int, loader=fail)
    provider = sa.SQLiteProvider(path, namespace="shop")
    await deposit(path)
    async with sa.open_root("app", [counter, tags, broken], provider) as root:
        await root.handle(tags).set({"é": [1]})
        written = await root.handle(tags).set({"é": [1, 2]}, metadata={"by": "ada"})
        await root.handle(counter, "gone").clear()
        await root.handle(counter, "old").set(4)
        await root.handle(counter, "old").invalidate()
        await root.handle(broken).get()
        command = [sys.executable, "-m", "sqlite_utils", "rows", path, "statesman_current"]
        output = subprocess.run(command, capture_output=True, check=True).stdout
    rows = sorted(json.loads(output), key=lambda row: (row["namespace"], row["position"]))
    columns = [
        "namespace",
        "path",
        "partition",
        "revision",
        "position",
        "status",
        "operation",
        "value",
    ]
    assert [[row[column] for column in columns] for row in rows] == [
        ["default", "counter", "a", 1, 1, "ready", "updated", "1"],
        ["shop", "tags", None, 2, 2, "ready", "set", '{"é":[1,2]}'],
        ["shop", "counter", "gone", 1, 3, "cleared", "cleared", None],
        ["shop", "counter", "old", 2, 5, "invalidated", "invalidated", "4"],
        ["shop", "broken", None, 1, 6, "faulted", "faulted", None],
    ]
    assert json.loads(rows[1]["metadata"]) == {"by": "ada"}
    shown = datetime.fromisoformat(rows[1]["committed_at"])
    assert abs(shown - written.committed_at) <= timedelta(milliseconds=1)
    assert json.loads(rows[4]["error"]) == {"type": "OSError", "message": "down"}


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    "content",
    [b"x", b"notes\n", b"id,name\n" * 5000, b"SQLite format 3\0" + b"\xff" * 5000, bytes(8192)],
    ids=["one byte", "short", "long", "only the header", "zeros"],
)
async def test_a_file_that_is_no_database_is_refused_untouched(path, content, read_only):
    path.write_bytes(content)
    assert str(path) in await refused(path, "not a database", read_only=read_only)
    assert contents(path.parent) == {"ledger.db": content}
    path.unlink()
    assert await deposit(path) == 1


@pytest.mark.parametrize("journal", ["wal", "delete"])
async def test_a_newer_format_is_refused_untouched(path, journal):
    await deposit(path)
    query(path, "UPDATE statesman_format SET version = version + 1")
    query(path, f"PRAGMA journal_mode = {journal}")
    before = contents(path.parent)
    for options in ({}, {"namespace": "new"}, {"single_writer": True}):
        assert str(path) in await refused(path, r"newer.*upgrade", **options)
        assert contents(path.parent) == before
    query(path, "UPDATE statesman_format SET version = version - 1")
    assert await deposit(path) == 2


@pytest.mark.parametrize("damage", ["DELETE FROM statesman_format", "DROP TABLE statesman_cells"])
async def test_damaged_tables_are_a_provider_error_and_are_not_repaired(path, damage):
    await deposit(path)
    query(path, damage)
    before = contents(path.parent)
    await refused(path, "ledger.db")
    assert contents(path.parent) == before


async def test_a_truncated_file_is_refused_untouched(path):
    await deposit(path)
    os.truncate(path, path.stat().st_size // 2)
    before = contents(path.parent)
    await refused(path, r"malformed.*backup")
    assert contents(path.parent) == before


async def test_the_ledger_lives_beside_an_applications_own_tables(path):
    names = ["records", "heads", "input", "search", "_sqlite_migrations"]
    for name in names:
        query(path, f"CREATE TABLE {name} AS SELECT 'mine' AS owner")
    query(path, "PRAGMA user_version = 41")
    async with open_app(sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        query(path, "INSERT INTO records VALUES ('too')")
        assert (await root.handle(counter, "a").dispatch(Add())).value == 2
    assert query(path, "SELECT * FROM records") == [("mine",), ("too",)]
    assert query(path, "PRAGMA user_version") == [(41,)]
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    made = {name for (name,) in query(path, "SELECT name FROM sqlite_master")} - set(names)
    assert {name.split("_")[0] for name in made} == {"statesman"}


async def test_a_utf16_database_is_refused_untouched_because_it_sorts_text_otherwise(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA encoding = 'UTF-16le'; CREATE TABLE mine (x)")
    before = contents(path.parent)
    await refused(path, "UTF-8")
    assert contents(path.parent) == before


async def test_a_missing_folder_is_named_and_not_created(tmp_path):
    path = tmp_path / "missing" / "ledger.db"
    assert str(path.parent) in await refused(path, r"folder.*does not exist")
    assert contents(tmp_path) == {}
    path.parent.mkdir()
    assert await deposit(path) == 1


@pytest.mark.parametrize("name", ["folder", "file/ledger.db", "x" * 300], ids=lambda n: n[:9])
async def test_a_path_that_cannot_be_a_database_is_named(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    assert name in await refused(tmp_path / name, "cannot be created|Check the path")


@pytest.mark.parametrize(
    "name", ["with space", "a?mode=ro", "a#b", "100%25", 'it\'s "so"', "файл😀", "file:x", "-"]
)
async def test_a_path_is_taken_literally(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert [await deposit(name), await deposit(tmp_path / name)] == [1, 2]
    assert list(contents(tmp_path)) == [name]


async def test_a_relative_path_stays_put_when_the_program_changes_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    provider = sa.SQLiteProvider("ledger.db")
    monkeypatch.chdir("elsewhere")
    async with open_app(provider) as root:
        await root.handle(counter, "a").set(1)
    assert await deposit(tmp_path / "ledger.db") == 2


async def test_the_wal_stays_bounded_also_behind_a_symbolic_link(path):
    (link := path.with_name("link.db")).symlink_to(path)
    text, sizes = sa.State("text", str), []
    async with sa.open_root("app", [text], sa.SQLiteProvider(link)) as root:
        for number in range(30):
            await root.handle(text).set(str(number).ljust(2**20))
            sizes.append(path.with_name("ledger.db-wal").stat().st_size)
    assert max(sizes) < WAL_BYTES + 2 * 2**20
    assert query(path, "SELECT COUNT(*) FROM statesman_records") == [(30,)]


async def test_opening_an_existing_ledger_does_not_import_sqlite_utils(path, monkeypatch):
    await deposit(path)
    monkeypatch.setitem(sys.modules, "sqlite_utils", None)
    async with open_app(sa.SQLiteProvider(path)) as root:
        assert (await root.handle(counter, "a").set(7)).value == 7

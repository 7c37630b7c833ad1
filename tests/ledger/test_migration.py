"""From format 1 to format 2, with processes of both releases around."""

# ruff: noqa: F811 (the fixtures are imported)

import contextlib
import itertools
import json
import os
import signal
import sqlite3

import trio

import statesman_actors as sa
from statesman_actors._cli import main
from statesman_actors.providers.postgres.connection import PostgresConnection
from statesman_actors.providers.sql.format_2 import FORMAT_2
from tests.ledger import migration_roles
from tests.ledger.format_1 import states as s
from tests.ledger.migration_roles import WRITERS, note, provider
from tests.ledger.old_release import FIXTURE, Release, format_1, old_release  # noqa: F401
from tests.ledger.shop import contents, exported
from tests.ledger.tables import query
from tests.pages import REPOSITORY

THIS_RELEASE = Release(REPOSITORY)
ROLES = migration_roles.__file__


def stored_format(storage):
    return query(storage, "SELECT version FROM statesman_format")[0][0]


def migrate(storage):
    assert main(["migrate", storage.location]) == 0


def cue(process, text=""):
    process.stdin.write(f"{text}\n")
    return process.stdout.readline().strip()


def without_leases(export):
    return [line for line in contents(export) if not line.get("key", "").startswith("lease")]


def test_reading_commands_read_format_1_and_leave_it(format_1, capsys):
    def printed():
        outputs = []
        for command, *arguments in (
            ["verify"],
            ["manifest"],
            ["ls", "rate"],
            ["get", "rate", "stale"],
            ["get", "bank/account", "first", "--as-of", "4"],
            ["get", "bank/account", "first", "--as-of", "2020-01-02T00:00Z"],
            ["history", "bank/account", "first"],
            ["tail", "--after", "0", "--limit", "29"],
        ):
            assert main([command, format_1.location, *arguments, "--namespace", "default"]) == 0
            outputs.append(capsys.readouterr().out)
        assert main(["info", format_1.location, "--namespace", "default", "--json"]) == 0
        (root,) = json.loads(capsys.readouterr().out)["roots"]
        return outputs, root["states"], [consumer["lag"] for consumer in root["consumers"]]

    before = printed()
    assert stored_format(format_1) == 1
    migrate(format_1)
    assert "from format 1 to format 2." in capsys.readouterr().out
    assert printed() == before


async def test_an_export_of_format_1_is_whole_and_names_no_session(format_1):
    export = await exported(provider(format_1))
    assert without_leases(export) == without_leases((FIXTURE / "export.jsonl").read_bytes())
    end = json.loads(export.splitlines()[-1])
    assert (end["session"], end["since"], end["position"]) == (0, 32, 32)
    assert stored_format(format_1) == 1


async def test_a_follower_goes_on_when_the_store_is_migrated_under_it(format_1):
    follower = format_1.provider(retention=s.RETENTION, read_only=True)
    async with sa.open_root("shop", [s.account], follower) as root:
        first = root.handle(s.account, "first")
        async with root.feed(s.account, after=32) as feed:
            assert ((await first.get()).value, stored_format(format_1)) == (11, 1)
            async with sa.open_root("shop", [s.account], provider(format_1)) as writer:
                await writer.handle(s.account, "first").dispatch(s.Deposit(1))
            assert (await anext(feed)).current.value == (await first.get()).value == 12
        assert (await root.health()).ok
        assert (await follower.read(lambda tx: tx.tip())).session > 1


def test_change_ids_are_those_that_the_old_release_gave(format_1, old_release):
    program = """
import sys, trio, statesman_actors as sa
from tests.ledger.format_1 import states as s

async def main(kind, location):
    provider = getattr(sa, kind)(location, retention=s.RETENTION)
    async with sa.open_root("shop", [s.account], provider) as root:
        async with root.feed(s.account) as feed:
            for _ in range(8):
                print((await anext(feed)).id)

trio.run(main, *sys.argv[1:])
"""
    arguments = "-c", program, type(provider(format_1)).__name__, format_1.location
    before = old_release.run(*arguments).split()
    assert (len(set(before)), stored_format(format_1)) == (8, 1)
    assert (THIS_RELEASE.run(*arguments).split(), stored_format(format_1)) == (before, 2)


def test_migrate_says_what_it_did_and_a_writing_command_migrates_too(format_1, capsys):
    assert main(["release", format_1.location, "--namespace", "default"]) == 0
    assert stored_format(format_1) == 2
    migrate(format_1)
    assert capsys.readouterr().out.endswith("already has format 2. Nothing was changed.\n")
    query(format_1, "UPDATE statesman_format SET version = 3")
    assert main(["migrate", format_1.location]) == 1
    assert "newer than the 2" in capsys.readouterr().err


def test_every_used_namespace_gets_a_session(format_1):
    query(format_1, "UPDATE statesman_namespaces SET session = 0")
    query(format_1, "INSERT INTO statesman_namespaces (id, name) VALUES (9, 'a')")
    names = query(format_1, "SELECT name FROM statesman_namespaces WHERE id < 9")
    migrate(format_1)
    found = dict(query(format_1, "SELECT name, last_session FROM statesman_namespaces"))
    assert found == {"a": 0} | {name: 1 for (name,) in names}


def test_killed_at_any_statement_it_leaves_format_1_whole_and_runs_again(format_1, old_release):
    with (
        old_release.start(ROLES, "inspect", format_1.location) as old,
        THIS_RELEASE.start(ROLES, "die", format_1.location) as new,
    ):
        whole, view = cue(old), query(format_1, "SELECT * FROM statesman_current")
        assert whole.startswith("True 29 ")
        killed_before = []
        for number in itertools.count(1):
            if (statement := cue(new, number)) == "exit 0":
                break
            killed_before.append(statement)
            assert new.stdout.readline() == f"exit {-signal.SIGKILL}\n"
            assert (stored_format(format_1), cue(old)) == (1, whole), statement
            assert query(format_1, "SELECT * FROM statesman_current") == view
    assert {*(" ".join(sql.split()[:6]) for sql in FORMAT_2), "COMMIT"} < set(killed_before)
    assert stored_format(format_1) == 2
    found = trio.run(sa.verify, provider(format_1))
    assert (found.problems, found.records) == ((), 29)


def test_several_processes_migrate_at_once(format_1):
    with contextlib.ExitStack() as stack:
        starts = [THIS_RELEASE.start(ROLES, "deposit", format_1.location) for _ in range(4)]
        processes = [stack.enter_context(start) for start in starts]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 4
        for process in processes:
            process.stdin.write("\n")
        assert sorted(int(process.stdout.readline()) for process in processes) == [5, 6, 7, 8]
    assert trio.run(sa.verify, provider(format_1)).problems == ()


def test_an_old_writer_gets_errors_and_loses_nothing_that_it_was_promised(format_1, old_release):
    with old_release.start(ROLES, "write", format_1.location) as old:
        lines = [old.stdout.readline() for _ in range(50)]
        migrate(format_1)
        outcomes = [line.split() for line in (*lines, *old.stdout)]
        assert old.wait() == 0

    async def stored():
        async with sa.open_root("notes", [note], provider(format_1)) as root:
            handles = [root.handle(note, str(name)) for name in range(WRITERS)]
            return [s.value for handle in handles for s in await handle.history(limit=10**6)]

    promised = [value for outcome, value in outcomes if outcome == "stored"]
    errors = [outcome for outcome, _ in outcomes if outcome != "stored"]
    assert errors == ["ProviderError"] * 5 * WRITERS
    assert len(promised) >= 50
    assert sorted(trio.run(stored)) == sorted(promised)
    assert trio.run(sa.verify, provider(format_1)).problems == ()


def test_its_work_does_not_grow_with_the_ledger(format_1, monkeypatch):
    rows = 20_000
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    for insert in (
        "statesman_heads (id, namespace, root, path, partition, revision) "
        "SELECT -i, 0, 'r', 'p', CAST(i AS text), 1",
        "statesman_records (id, head, revision, operation, committed_at, earlier_bytes, size, "
        "version, flags, rest, commit_id, value) SELECT i, -i, 1, 0, 0, 0, 1, 1, 0, 0, 0, '1'",
        "statesman_cells (namespace, key, value) SELECT 0, 'receipt' || i, '1'",
    ):
        query(format_1, f"{numbers} INSERT INTO {insert} FROM n")
    work = []
    if format_1.kind == "sqlite":
        connect = sqlite3.connect

        def counting(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(lambda: work.append(1), 1)
            return connection

        with contextlib.closing(connect(format_1.location)) as reader:
            reader.execute("SELECT 1 FROM statesman_format").fetchall()  # it keeps the WAL there
            monkeypatch.setattr(sqlite3, "connect", counting)
            migrate(format_1)
            pages = os.path.getsize(f"{format_1.location}-wal") // 4096
        assert 0 < pages < 10
        assert 0 < len(work) < rows / 2  # steps of SQLite's machine; a scan takes several a row
    else:
        commit = PostgresConnection.commit

        def counting(self, **options):
            touched = "seq_tup_read + idx_tup_fetch + n_tup_ins + n_tup_upd + n_tup_del"
            tables = "pg_stat_xact_user_tables WHERE schemaname = current_schema()"
            work.extend(count for (count,) in self.execute(f"SELECT {touched} FROM {tables}"))
            commit(self, **options)

        monkeypatch.setattr(PostgresConnection, "commit", counting)
        migrate(format_1)
        assert 0 < sum(work) < 50
    assert stored_format(format_1) == 2

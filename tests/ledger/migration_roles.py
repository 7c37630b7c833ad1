"""The processes of the migration tests: `python migration_roles.py ROLE LOCATION`.

Each runs with whichever release is on its path, and takes its cues from standard input.
"""

import hashlib
import io
import itertools
import logging
import os
import signal
import sqlite3
import sys

import trio

import statesman_actors as sa
from tests.ledger.format_1 import states as s
from tests.storages import SharedStorage

WRITERS = 4

note = sa.State("note", str, partitioned=True)


def say(*words):
    print(*words, flush=True)


def provider(storage):
    return storage.provider(retention=s.RETENTION)


def inspect(storage):
    """At each cue, open as a writer, verify, and print a digest of all that is stored."""

    async def look():
        async with sa.open_root("notes", [note], provider(storage)):
            await sa.export(provider(storage), file := io.BytesIO())
        found = await sa.verify(provider(storage))
        say(found.ok, found.records, hashlib.sha256(file.getvalue()).hexdigest())

    for _ in sys.stdin:
        trio.run(look)


def die(storage):
    """For each number, fork a process that migrates and is killed before that statement."""
    import sqlite_utils  # noqa: F401 (once, rather than in every child)

    target = provider(storage)
    for line in sys.stdin:
        if not (child := os.fork()):
            _kill_before(int(line), target)
            trio.run(_open_and_close, target)
            os._exit(0)
        say("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


async def _open_and_close(target):
    await target.open()
    await target.close()


def _kill_before(number, target):
    """Counts from the first statement that changes a table or the view, up to the commit."""
    statements = []

    def before(sql):
        if "COMMIT" not in statements and (statements or sql.startswith(("ALTER", "DROP"))):
            statements.append(sql)
            if len(statements) == number:
                say(*sql.split()[:6])
                os.kill(os.getpid(), signal.SIGKILL)

    if isinstance(target, sa.SQLiteProvider):
        connect = sqlite3.connect

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(before)
            return connection

        sqlite3.connect = traced
    else:
        from statesman_actors.providers.postgres.connection import PostgresConnection as cls

        execute, commit = cls.execute, cls.commit
        # Changes are sent one by one here, so that the server has run all before the kill.
        cls.execute = cls.change = lambda self, sql, *rest: before(sql) or execute(self, sql, *rest)
        cls.commit = lambda self, **options: before("COMMIT") or commit(self, **options)


def deposit(storage):
    """At the cue, open the storage and deposit 1."""

    async def once():
        async with sa.open_root("shop", [s.account], target) as root:
            say((await root.handle(s.account, "second").dispatch(s.Deposit(1))).value)

    target = provider(storage)
    say("ready")
    input()
    trio.run(once)


def write(storage):
    """Print what became of each write. A writer stops at its fifth error."""

    async def keep_writing(root, name):
        errors = 0
        for number in itertools.count():
            try:
                await root.handle(note, name).set(f"{name}-{number}")
                say("stored", f"{name}-{number}")
            except sa.StatesmanError as error:
                say(type(error).__name__, f"{name}-{number}")
                if (errors := errors + 1) == 5:
                    return
            await trio.sleep(0.002)

    async def main():
        async with (
            sa.open_root("notes", [note], provider(storage)) as root,
            trio.open_nursery() as nursery,
        ):
            for name in range(WRITERS):
                nursery.start_soon(keep_writing, root, str(name))

    logging.disable()
    trio.run(main)


if __name__ == "__main__":
    role = {role.__name__: role for role in (inspect, die, deposit, write)}[sys.argv[1]]
    role(SharedStorage(sys.argv[2]))

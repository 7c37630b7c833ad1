"""SQLite in a forked child, under another user, and in a process that crashes.

Each scenario runs in a process of its own.
"""

import contextlib
import gc
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import WAL_BYTES
from tests.runtime.writers import Add, counter, open_app

text = sa.State("text", str, partitioned=True)
NOBODY = 65534
MODULE = "tests.providers.test_sqlite_processes"


def command(scenario, *args):
    quiet = ["-W", "ignore::DeprecationWarning"]  # about a fork beside threads
    return [sys.executable, *quiet, "-m", MODULE, scenario.__name__, *map(str, args)]


def run(scenario, *args):
    child = subprocess.run(
        command(scenario, *args), cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    return child.stdout.strip()


async def add(path, **options):
    async with open_app(sa.SQLiteProvider(path, **options)) as root:
        return (await root.handle(counter, "a").dispatch(Add())).value


async def get(path):
    async with open_app(sa.SQLiteProvider(path, read_only=True)) as root:
        return (await root.handle(counter, "a").get()).value


def deposit(path):
    print(trio.run(add, path))


def in_a_fork(function):
    """It runs on a new thread, since the forking one may be inside a Trio run."""

    def report():
        try:
            trio.run(function)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    if not (child := os.fork()):
        (thread := threading.Thread(target=report)).start()
        thread.join()
    assert os.waitpid(child, 0)[1] == 0


def fork_while_open(path):
    async def child():
        os.link(path, hard := path.with_name("hard.db"))
        path.with_name("soft.db").symlink_to(path)
        for attempt in [
            lambda: add(path),
            lambda: add(path, namespace="other"),
            lambda: add(hard),
            lambda: add(path.with_name("soft.db")),
            lambda: get(path),
            lambda: sa.verify(provider),
            lambda: sa.verify(sa.SQLiteProvider(path)),
        ]:
            with pytest.raises(sa.ProviderError, match=r"forked.*spawn"):
                await attempt()
        assert await add(path.with_name("another.db")) == 1
        assert run(deposit, path) == "2"

    async def parent():
        async with open_app(provider) as root:
            await root.handle(counter, "a").set(1)
            in_a_fork(child)
            assert (await root.handle(counter, "a").dispatch(Add())).value == 3
        in_a_fork(lambda: add(path))
        assert await get(path) == 4

    provider = sa.SQLiteProvider(path)
    trio.run(parent)


def test_a_child_is_refused_a_file_that_was_open_at_the_fork_and_no_other(tmp_path):
    run(fork_while_open, tmp_path / "ledger.db")


def outlive_the_parent(path, held):
    """The child drops its connections, and exits, only when its input ends."""
    trio.run(add, path)
    provider = sa.SQLiteProvider(path)
    if held == "by threads too":
        trio.run(provider.open)
    extra = provider.connect()  # no thread holds this one
    if os.fork():
        extra.close()
        trio.run(provider.close)
        print("closed", flush=True)
    else:
        sys.stdin.read()
        del provider, extra
        gc.collect()


def deposit_and_crash(path):
    async def crash():
        async with open_app(sa.SQLiteProvider(path)) as root:
            await root.handle(counter, "a").dispatch(Add())
            os._exit(0)

    trio.run(crash)


@pytest.mark.parametrize("held", ["by threads too", "by a variable"])
def test_a_child_that_drops_what_it_inherited_deletes_nobodys_commits(tmp_path, held):
    path = tmp_path / "ledger.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        command(outlive_the_parent, path, held), cwd=Path(__file__).parents[2], **pipes
    ) as family:
        assert family.stdout.readline() == b"closed\n"
        run(deposit_and_crash, path)
        family.stdin.close()
        assert family.stdout.read() == b""
    assert trio.run(get, path) == 2


def follow_as_another_user(path, mode):
    async def follow():
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        for attempt in lambda: get(path), lambda: sa.verify(sa.SQLiteProvider(path)):
            with pytest.raises(sa.ProviderError, match=r"another user.*Run this as that user"):
                await attempt()
        if mode == "644":
            with pytest.raises(sa.ProviderError, match="another user"):
                await add(path)

    trio.run(add, path)  # imports all that the other user may not be able to read
    trio.run(sa.verify, sa.SQLiteProvider(path))
    trio.run(add, path)
    os.chown(path, NOBODY - 1, NOBODY - 1)
    path.chmod(int(mode, 8))
    in_a_fork(follow)


def read_as_another_user(path):
    async def follow():
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        print(await get(path))

    trio.run(add, path.with_name("warm.db"))
    trio.run(follow)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("mode", ["644", "664"])
async def test_another_user_may_follow_only_while_the_application_runs(mode):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "ledger.db")
        run(follow_as_another_user, path, mode)
        assert os.listdir(folder) == ["ledger.db"]
        async with open_app(sa.SQLiteProvider(path)) as root:
            await root.handle(counter, "a").set(7)
            assert run(read_as_another_user, path) == "7"


def fail_to_grow_the_shm(path):
    """During each COMMIT the -shm file's descriptor is one that cannot be written to."""

    def connect(*args, **options):
        (db := real(*args, **options)).set_trace_callback(swap)
        return db

    def swap(statement):
        if shm:
            os.dup2(shm["bad" if statement == "COMMIT" else "good"], shm["in use"])

    async def fill():
        async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
            reader = real(path)  # keeps the WAL from starting over
            reader.execute("BEGIN").execute("SELECT * FROM statesman_heads").fetchall()
            for descriptor in range(100):
                with contextlib.suppress(OSError):
                    if os.path.samestat(os.fstat(descriptor), os.stat(f"{path}-shm")):
                        found = descriptor
            shm.update(good=os.dup(found), bad=os.open(f"{path}-shm", os.O_RDONLY))
            shm["in use"] = found
            for number in range(1, 40):
                try:
                    await root.handle(text, "a").set(str(number).ljust(2**20))
                except sa.ProviderError:
                    print(number, flush=True)
                    os._exit(0)

    shm, real, sqlite3.connect = {}, sqlite3.connect, connect
    trio.run(fill)


async def test_a_commit_that_was_refused_does_not_come_back_after_a_crash(tmp_path):
    refused = int(run(fail_to_grow_the_shm, tmp_path / "ledger.db"))
    async with sa.open_root("app", [text], sa.SQLiteProvider(tmp_path / "ledger.db")) as root:
        assert (await root.handle(text, "a").get()).revision == refused - 1


def fail_every_checkpoint(path):
    """The WAL has room, but the database cannot grow to take it in."""

    async def fill(root, count):
        for number in range(count):
            await root.handle(text, "a").set(str(number).ljust(2**20))

    async def main():
        async with sa.open_root("app", [text], sa.SQLiteProvider(path)) as root:
            await fill(root, 12)
        provider, before = sa.SQLiteProvider(path), resource.getrlimit(resource.RLIMIT_FSIZE)
        async with sa.open_root("app", [text], provider) as root:
            resource.setrlimit(resource.RLIMIT_FSIZE, (3 * WAL_BYTES, before[1]))
            await fill(root, 5)
            (first,) = provider.setbacks()
            await fill(root, 3)
            (later,) = provider.setbacks()
            assert "cannot be written back" in str(later.error)
            assert later.seconds > first.seconds
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
            with trio.fail_after(30):
                while provider.setbacks():
                    await trio.sleep(0.01)

    sys.stderr = sys.stdout
    try:
        trio.run(main)
    finally:
        sys.stderr = sys.__stderr__


def test_failing_checkpoints_are_a_setback_until_one_works_and_are_logged_once(tmp_path):
    assert run(fail_every_checkpoint, tmp_path / "ledger.db").count("cannot be written back") == 1


def stop_inside_a_commit(path):
    """The state of a writer that was stopped between the two copies of the -shm file's header."""
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("BEGIN IMMEDIATE")
    shm = os.open(f"{path}-shm", os.O_RDWR)
    os.pwrite(shm, b"\xff\xff\xff\xff", 48 + 8)
    print("stopped", flush=True)
    sys.stdin.read()


async def test_peek_leaves_a_stopped_writer_to_a_thread(tmp_path, monkeypatch):
    def connect(*args, **options):
        db = real(*args, **options)
        db.set_trace_callback(lambda _: threads.add(threading.current_thread()))
        return db

    threads, real, path = set(), sqlite3.connect, tmp_path / "ledger.db"
    monkeypatch.setattr(sqlite3, "connect", connect)
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            command(stop_inside_a_commit, path), cwd=Path(__file__).parents[2], **pipes
        ) as writer:
            assert writer.stdout.readline() == b"stopped\n"
            assert provider.peek() is None
        for _ in range(2):  # the first mends the header
            assert (await root.handle(counter, "a").get()).value == 1
        assert provider.peek().position == 1
    assert threading.current_thread() not in threads


async def test_peek_answers_after_a_commit_or_a_read_and_never_misses_anothers_commit(tmp_path):
    path = tmp_path / "ledger.db"
    writer, follower = sa.SQLiteProvider(path), sa.SQLiteProvider(path, read_only=True)
    async with open_app(writer) as root, open_app(follower) as following:
        await root.handle(counter, "a").set(1)
        assert (writer.peek().position, follower.peek()) == (1, None)
        assert run(deposit, path) == "2"
        assert (writer.peek(), follower.peek()) == (None, None)
        for each in root, following:
            assert (await each.handle(counter, "a").get()).value == 2
        assert (writer.peek().position, follower.peek().position) == (2, 2)
    assert writer.peek() is None


def try_to_lock(path):
    try:
        sqlite3.connect(path, timeout=0, isolation_level=None).execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        print(error)


async def test_closing_a_provider_leaves_the_applications_own_lock_in_place(tmp_path):
    path = tmp_path / "ledger.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        async with open_app(sa.SQLiteProvider(path)) as root:
            await root.handle(counter, "a").set(1)
            db.execute("BEGIN IMMEDIATE")
        assert run(try_to_lock, path) == "database is locked"


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

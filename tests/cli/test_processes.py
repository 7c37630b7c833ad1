"""The command as a process of its own: pipes, a terminal, Ctrl-C and other writers."""

import contextlib
import functools
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
import trio

import statesman_actors as sa
from tests.ledger import shop
from tests.ledger.shop import contents, exported, open_shop, stock

PROGRAM = Path(sys.executable).with_name("statesman-actors")


@contextlib.contextmanager
def started(*arguments, **streams):
    with Popen(
        [PROGRAM, *arguments],
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def on_a_terminal(*arguments):
    """What the command prints to a pipe, and what it shows on standard error."""
    screen, terminal = pty.openpty()
    shown = b""
    with started(*arguments, stderr=terminal) as process, open(screen, "rb", 0) as reader:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := reader.read(4096):
                shown += chunk
        assert process.wait() == 0
        return process.stdout.read(), shown


async def test_tail_shows_each_commit_of_another_process_until_ctrl_c(shared):
    await stock(shared.provider())
    async with open_shop(shared.provider()) as root:
        with started("tail", shared.location) as process:
            assert process.stderr.readline() == b"Waiting for commits after position 19.\n"
            for total in range(3):
                written = await root.handle(shop.cart, "eve").set(shop.Cart((), total))
                position, *_, value = process.stdout.readline().split()
                assert (int(position), json.loads(value)["total"]) == (written.position, total)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, b"")


async def test_restore_reads_a_pipe(shared):
    await stock(source := sa.MemoryProvider())
    backup = await exported(source)
    with started("restore", shared.location, "-") as process:
        assert process.communicate(backup)[0].startswith(b"Restored 16 records")
    assert contents(await exported(shared.provider())) == contents(backup)


def test_ctrl_c_ends_a_restore_that_waits_for_its_input_quietly(tmp_path):
    with started("restore", tmp_path / "new.db", "-") as process:
        process.stdin.write(b"\n" * 500_000)  # more than a pipe holds, so it is being read
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert list(tmp_path.iterdir()) == []


def test_export_and_restore_show_progress_on_a_terminal_and_keep_it_out_of_the_output(tmp_path):
    trio.run(stock, source := sa.SQLiteProvider(tmp_path / "shop.db"))
    backup, shown = on_a_terminal("export", tmp_path / "shop.db")
    assert backup == trio.run(exported, source)
    assert b"Exporting" in shown and b"100%" in shown
    (tmp_path / "shop.jsonl").write_bytes(backup)
    printed, shown = on_a_terminal("restore", tmp_path / "copy.db", tmp_path / "shop.jsonl")
    assert printed.startswith(b"Restored 16 records")
    assert b"Restoring" in shown and b"100%" in shown


def test_ctrl_c_rolls_back_a_restore_that_is_storing(shared, tmp_path, monkeypatch):
    trio.run(stock, source := sa.MemoryProvider())
    trio.run(sa.export, source, tmp_path / "shop.jsonl")
    monkeypatch.setattr("statesman_actors._admin.backup.PAGE", 1)
    pages = []

    async def restore():
        token = trio.lowlevel.current_trio_token()

        def between_pages(share):
            if not pages:
                token.run_sync_soon(signal.raise_signal, signal.SIGINT)
            pages.append(share)
            for _ in range(5):  # until the interrupted task has run
                trio.from_thread.run(trio.lowlevel.checkpoint, trio_token=token)

        await sa.restore(shared.provider(), tmp_path / "shop.jsonl", progress=between_pages)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            trio.run(restore)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert trio.run(sa.verify, shared.provider()).records == 0


def in_a_shell(line, folder):
    command = ["sh", "-c", f'"$0" {line}', PROGRAM]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("line", "stream"),
    [
        ("info shop.db >&-", "output"),
        ("export shop.db >&- <&-", "output"),
        ("invalidate shop.db shop/cart >&-", "output"),
        ("restore new.db - <&-", "input"),
    ],
)
def test_a_closed_stream_that_is_needed_is_one_line_and_nothing_is_done(line, stream, tmp_path):
    trio.run(stock, source := sa.SQLiteProvider(tmp_path / "shop.db"))
    before = trio.run(exported, source)
    status, printed, error = in_a_shell(line, tmp_path)
    assert (status, printed, error.count("\n")) == (1, "", 1)
    assert error.startswith(f"Error: Standard {stream} is closed")
    assert trio.run(exported, source) == before
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("closed", ["2>&- <&-", "2</dev/null"])
def test_without_standard_error_the_result_and_the_status_are_the_same(closed, tmp_path):
    trio.run(stock, sa.SQLiteProvider(tmp_path / "shop.db"))
    for line in "export shop.db", "ls shop.db shop/cart --limit 1", "get shop.db":
        assert in_a_shell(f"{line} {closed}", tmp_path)[:2] == in_a_shell(line, tmp_path)[:2]

"""Every command, on a small ledger and a large one.

Starting the program takes longer than most commands do. So that is timed once, as `--version`, and
the others run in this process. `serve` is a process of its own, timed until it prints its URL.
"""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs
import trio

import statesman_actors as sa
from statesman_actors._cli import cli, main
from statesman_actors.testing import settle
from tests.benchmarks.bank import Account, account, empty_storage, fill, name
from tests.benchmarks.harness import effort, table

_PROGRAM = Path(sys.executable).with_name("statesman-actors")


@attrs.frozen
class Poison:
    pass


def _fail(*_):
    raise ValueError("on purpose")


def poisonable(**options):
    common = {"partitioned": True, "initial": Account(), "reducers": {Poison: _fail}}
    return sa.State(account.path, Account, **common, **options)


indexed = poisonable(indexes=[("owner", "balance")])
_token = sa.State("token", str, sensitive=True)


async def make_trouble(root, state, messages):
    """Leaves parked messages, whose ids it gives, and a consumer that fails at position 1."""
    logging.disable(logging.ERROR)
    try:
        async with trio.open_nursery() as nursery:
            for number in range(messages):
                nursery.start_soon(root.handle(state, name(number)).send, Poison())
        await settle(root)
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "failing", _fail, state)
            while not (await root.health()).consumers[0].error:
                await trio.sleep(0.01)
            nursery.cancel_scope.cancel()
    finally:
        logging.disable(logging.NOTSET)
    return [each.id for each in await root.stuck()]


async def _troubled(storage, records):
    """Ten records to a partition, an index, parked messages and a failing consumer. Gives ids."""
    await fill(storage, records, records // 10)
    async with sa.open_root("bank", [indexed, _token], storage.provider()) as root:
        return await make_trouble(root, indexed, max(2, records // 1000))


def _lines(records, ids):
    """Each row's command, without its store. The first word of a title names the command."""
    path, one = account.path, f"{account.path} {name(1)}"
    return {
        "`info`": "",
        "`ls`": f"{path} --json",
        "`ls`, a status that none has": f"{path} --status faulted",
        "`get`": one,
        "`get` `--as-of`": f"{one} --as-of {records // 2}",
        "`history` `--diff`": f"{one} --diff",
        "`tail`, 100 records": "--after 0 --limit 100",
        "`find`, a page": f"{path} owner=ada",
        "`find`, no match": f"{path} owner=ada balance>=11",
        "`stuck`": "",
        "`manifest`": "",
        "`verify`": "",
        "`set`": f'{one} --value {{"owner":"bob","balance":1}}',
        "`invalidate`": one,
        "`clear`": f"{one} --yes",
        "`retry`": ids[0],
        "`discard`": f"{ids[1]} --yes",
        "`skip`": "failing --yes",
        "`forget`": "failing --yes",
        "`erase`": f"{one} --yes",
        "`delete`": f"{path} {name(2)} --yes",
        "`delete`, a prefix of ten": f"{path} --prefix {name(0)[:-1]} --yes",
        "`invalidate`, all": path,
        "`delete`, all": f"{path} --prefix {name(0)[:3]} --yes",
        "`lift-sensitive`": _token.path,
        "`release`": "",
        "`migrate`, with nothing to do": "",
    }


def _command(title):
    return title.split("`")[1]


def _seconds(*arguments, output=os.devnull):
    with (
        open(output, "w") as file,
        tempfile.TemporaryFile("w+") as notes,
        contextlib.redirect_stdout(file),
        contextlib.redirect_stderr(notes),
    ):
        start = time.perf_counter()
        status, seconds = main(arguments), time.perf_counter() - start
        notes.seek(0)
        assert status == 0, notes.read()
    return seconds


def _until_it_prints(*arguments):
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([_PROGRAM, *arguments], **pipes) as process:
        assert process.stdout.readline()
        seconds = time.perf_counter() - start
        process.terminate()
    return seconds


def _column(kind, records):
    with (
        empty_storage(kind) as full,
        empty_storage(kind) as empty,
        tempfile.NamedTemporaryFile() as backup,
    ):
        store, ids = full.location, trio.run(_troubled, full, records)
        column = {
            "`--version`, as a process": _until_it_prints("--version"),
            "`serve`, as a process": _until_it_prints("serve", store),
            "`export`": _seconds("export", store, output=backup.name),
            "`restore`": _seconds("restore", empty.location, backup.name),
        }
        for title, line in _lines(records, ids).items():
            column[title] = _seconds(_command(title), store, *line.split())
    assert set(map(_command, column)) >= set(cli.commands), "a command is not timed"
    return column


def commands():
    cases = [(kind, n) for kind in ("sqlite", "postgres") for n in (100, effort.sized(250_000))]
    columns = [_column(*case) for case in cases]
    rows = [[title, *(column[title] * 1e3 for column in columns)] for title in columns[0]]
    header = ["Command", *(f"{kind}, {n:,} records" for kind, n in cases)]
    table("Milliseconds for a command", header, rows)

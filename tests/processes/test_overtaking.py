"""A load is never stored over what another process wrote while it ran."""

import itertools
import subprocess
import sys
from pathlib import Path

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.processes.overtaker import declare
from tests.runtime.sources import seen, stored

BEFORE = {
    "first": [],
    "foreground": [("REFRESHED", "old"), ("INVALIDATED", "old")],
    "background": [("REFRESHED", "old")],
}
OPERATIONS = {"set": "SET", "clear": "CLEARED", "invalidate": "INVALIDATED"}


async def test_another_process_overtakes_first_foreground_and_background_loads(shared):
    script = []  # what the next loads do

    async def load(context):
        return await script.pop(0)(context.partition)

    async def old(partition):
        return sa.Loaded("old", fresh_for=0)

    async def overtaken(partition):
        child.stdin.write(f"{partition.split('-')[0]} {partition}\n")
        assert int(await trio.to_thread.run_sync(child.stdout.readline)) > 0
        return "overtaken"

    async def later(partition):
        return "later"

    state, command = declare(load), [sys.executable, "-m", "tests.processes.overtaker"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [*command, shared.location], cwd=Path(__file__).parents[2], **pipes
    ) as child:
        async with sa.open_root("app", [state], shared.provider()) as root:
            for write, kind in itertools.product(OPERATIONS, BEFORE):
                handle = root.handle(state, f"{write}-{kind}")
                script[:] = [overtaken, later] if kind == "first" else [old, overtaken, later]
                if kind != "first":
                    await handle.get()
                if kind == "foreground":
                    await handle.invalidate()
                if kind == "background":
                    assert seen(await handle.get()) == ("STALE", "old")
                    await settle(root)
                answer = await handle.get()

                kept = {"set": "written", "invalidate": "old" if BEFORE[kind] else None}.get(write)
                reloaded = [] if write == "set" else [("REFRESHED", "later")]
                log = [*BEFORE[kind], (OPERATIONS[write], kept), *reloaded]
                assert await stored(handle) == log, handle
                assert seen(answer) == ("READY", log[-1][1]), handle
    assert child.returncode == 0

"""A forked child cannot use the root or the provider that its parent had open."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from tests.living.domain import account, opened
from tests.storages import SharedStorage


async def outcomes(root, handle, provider):
    async def open_again():
        async with sa.open_root("another", [account], provider):
            pass

    async def cached():
        return handle.cached

    async def outcome(call):
        try:
            with trio.move_on_after(2):
                return repr(await call())
        except sa.ProviderError as error:
            return str(error)

    calls = handle.get, cached, lambda: handle.set(2), handle.history, root.prune, open_again
    return [*[await outcome(call) for call in calls], (await root.health()).storage_error]


async def parent(location):
    provider = SharedStorage(location).provider() if location else sa.MemoryProvider()
    async with opened(provider, account) as root:
        handle = root.handle(account, "a")
        await handle.set(1)
        if not (child := os.fork()):
            try:
                told = ThreadPoolExecutor().submit(trio.run, outcomes, root, handle, provider)
                print(json.dumps(told.result(20)), flush=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert (await handle.update(lambda n: n + 10)).value == 11


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_every_call_is_refused_with_the_cure_and_the_parent_goes_on(storage):
    command = [sys.executable, "-m", "tests.processes.test_inherited"]
    command.append(getattr(storage, "location", ""))
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    told = json.loads(done.stdout)
    assert ["open the root after the fork" in str(text) for text in told] == [True] * 7, told


if __name__ == "__main__":
    trio.run(parent, sys.argv[1])

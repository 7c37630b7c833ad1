"""A derived state equals computing it now, whatever has been done to its inputs and by whom."""

import contextlib
import json
import random
import subprocess
import sys
from functools import partial

import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime.derived import view
from statesman_actors.testing import settle
from tests.derived import formulas
from tests.derived.domain import or_else, together, value
from tests.derived.formulas import FORMULAS, NAMES, STORED, random_write


class Check:
    def __init__(self, root, states, other):
        self.root, self.states, self.other = root, states, other
        self.seen = set()

    async def now(self, path, name):
        """Computed from plain reads in another root."""

        async def read(path, name):
            return await value(self.other, STORED[path], name)

        return await or_else(None, formulas.directly(read, path, name))

    async def reads(self, rng):
        places = [(rng.choice(list(FORMULAS)), rng.choice(NAMES)) for _ in range(3)]
        handles = [self.root.handle(self.states[path], name) for path, name in places]
        for place, got in zip(places, await together(*(h.get for h in handles)), strict=True):
            assert shown(got) == await self.now(*place), place
            self.seen.add((place[0], got.status))


def shown(snapshot):
    return snapshot.value if snapshot.has_value else None


@contextlib.asynccontextmanager
async def checking(storage, max_active):
    def observe(path, name, result):
        totals.update([result] * (path == "total"))

    states, totals = formulas.declare(observe=observe), set()
    async with (
        sa.open_root("app", states.values(), storage.provider(), max_active=max_active) as root,
        sa.open_root("app", STORED.values(), storage.twin()) as other,
    ):
        yield Check(root, states, other)
    assert totals == {0}, "compute saw half of a transaction"


@pytest.mark.parametrize(
    ("storage", "seed"),
    [*(("memory", seed) for seed in range(3)), ("sqlite", 1), ("sqlite", 2), ("postgres", 1)],
    indirect=["storage"],
)
async def test_it_equals_computing_it_now(storage, mock_clock, monkeypatch, seed):
    max_active = 2 if seed == 2 else 100
    if seed == 1:  # so that a few inputs are treated as many would be
        monkeypatch.setattr(view, "_FEW", -100)
    rng, mock_clock.rate = random.Random(seed), 1
    async with checking(storage, max_active) as check:
        watched = check.root.handle(check.states["chain"], "a")
        async with watched.watch():
            for _ in range(70):
                root = rng.choice([check.root, check.other])
                if (chance := rng.random()) < 0.1:
                    mock_clock.jump(0.6 * formulas.LIFETIME)
                elif chance < 0.15:
                    await root.prune()
                elif chance < 0.2:
                    await root.invalidate(STORED["rate"])
                else:
                    await formulas.write(root, STORED, *random_write(rng))
                if rng.random() < 0.3:
                    await settle(check.root)
                    assert shown(watched.cached) == await check.now("chain", "a")
                await check.reads(rng)
    assert check.seen >= {*((p, sa.Status.READY) for p in FORMULAS), ("chosen", sa.Status.FAULTED)}


async def test_it_equals_computing_it_now_after_another_process_writes(shared, request):
    rng, command = random.Random(3), [sys.executable, "-m", "tests.derived.child", shared.location]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": request.config.rootpath}

    async def elsewhere(count):
        writes = [random_write(rng) for _ in range(count)]
        await child.stdin.send_all(json.dumps(writes).encode() + b"\n")
        assert await child.stdout.receive_some(1) == b"\n"

    async def keep_reading(path):
        while True:
            await check.root.handle(check.states[path], "a").get()

    async with checking(shared, 100) as check, trio.open_nursery() as nursery:
        child = await nursery.start(partial(trio.run_process, command, **pipes))
        for _ in range(40):
            await elsewhere(1)
            await check.reads(rng)
        async with trio.open_nursery() as readers:
            for path in FORMULAS:
                readers.start_soon(keep_reading, path)
            await elsewhere(60)
            readers.cancel_scope.cancel()
        await check.reads(rng)
        await child.stdin.aclose()

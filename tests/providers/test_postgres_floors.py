"""A one-trip commit checks its state's floor, which another real process has raised."""

import sys

import pytest
import trio

from tests.proof import sabotage
from tests.providers.plans import add, count, opened, two_roots, write_trips
from tests.providers.plans import no_pruning as no_pruning
from tests.providers.plans import proxy as proxy

A_LIFE = """
import sys, trio
from tests.providers.plans import add, count, opened

async def main(url, partition):
    async with opened(url) as root:
        await add(root, partition)
        print((await root.handle(count, partition).delete()).revision)
        await root.prune()

trio.run(main, *sys.argv[1:])
"""


@pytest.fixture
def a_life(postgres, request):
    """Another process writes, deletes and removes a partition. Returns its last revision."""

    async def run(partition):
        command = [sys.executable, "-c", A_LIFE, postgres.location, partition]
        done = await trio.run_process(command, cwd=request.config.rootpath, capture_stdout=True)
        return int(done.stdout)

    return run


async def test_a_plan_is_refused_below_the_floor_and_stored_on_it(postgres, proxy, a_life):
    async with two_roots(postgres, proxy) as (root, other):
        held = {name: root.handle(count, name) for name in ("own", "unwritten", "new")}
        await held["unwritten"].get()
        for name in ("own", "unwritten"):
            floor = await a_life(name)
            proxy.flights.clear()
            written = await add(root, name)
            assert (written.revision, written.value) == (floor + 1, 1)
            assert write_trips(proxy)[0] == "plan"
        for _ in range(4):  # after a wrong guess, a few commits go without a plan
            await add(root, "own")
        await held["new"].get()
        await add(other, "other")
        proxy.flights.clear()
        assert (await add(root, "new")).revision == floor + 1
        assert write_trips(proxy) == ["plan"]


async def test_without_that_check_a_deleted_value_would_come_back(
    postgres, proxy, a_life, monkeypatch
):
    sabotage.let_plans_ignore_the_floor(monkeypatch)
    async with opened(proxy.url) as root:
        await add(root, "own")
        await a_life("own")
        assert (await add(root, "own")).value == 2

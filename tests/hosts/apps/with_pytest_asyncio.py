"""An application's tests, written for pytest-asyncio. A test of ours runs them."""

import asyncio

import pytest
import pytest_asyncio
import trio

import statesman_actors as sa
from statesman_actors.testing import settle


async def fetch(load):
    await asyncio.sleep(0.01)
    return load.previous.revision + 1


rate = sa.State("rate", int, loader=fetch, refresh=sa.Refresh(on_signals=["moved"]))


@pytest_asyncio.fixture
async def root(tmp_path):
    async with sa.open_root("app", [rate], sa.SQLiteProvider(tmp_path / "app.db")) as root:
        await root.handle(rate).get()
        await settle(root)
        yield root


@pytest.mark.parametrize("signals", [1, 2])
@pytest.mark.asyncio
async def test_settle_waits_for_the_reload(root, signals):
    handle = root.handle(rate)
    for _ in range(signals):
        before = handle.cached.value
        await root.signal("moved")
        assert handle.cached.value == before
        await settle(root)
        assert handle.cached.value > before


def test_nothing_is_left():
    assert not trio.lowlevel.in_trio_run()

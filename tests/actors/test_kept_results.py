"""The result of an effect whose partition only newer code can read."""

import io
import json

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers import Cell
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import Call, Note, World, calling, inboxes, notes, queue_cells
from tests.living.domain import opened


def newer(handler):
    return inboxes(version=2, migrations={1: lambda data: data}, effects={Call: handler})


async def submit(provider, *texts):
    producer = newer(None)
    async with opened(provider, producer) as root:
        await root.handle(producer, "a").update(lambda _: ("new",))
        await root.handle(producer, "a").update(calling(*texts))


async def test_it_is_applied_by_newer_code_in_order_and_without_another_call(storage):
    world = World()
    await submit(storage.provider(), "1", "2")
    async with opened(storage.provider(), world.state) as old:
        await settle(old)
        assert world.texts == ["1"]
        assert "stuck" in [problem.kind for problem in (await old.health()).problems]
    provider, state = storage.provider(), newer(world.handle)
    async with opened(provider, state) as new:
        await settle(new)
        assert (world.texts, await notes(new, "a", state)) == (["1", "2"], ("new", "1", "2"))
        assert await queue_cells(provider) == []


@pytest.mark.parametrize("failed_writes", [0, 5])
async def test_old_code_alone_does_not_call_the_handler_again(autojump_clock, failed_writes):
    world, provider = World(), FaultyProvider(sa.MemoryProvider())
    answer = world.hang("1")
    await submit(provider, "1")
    async with opened(provider, world.state) as old:
        await trio.sleep(1)
        if failed_writes:
            provider.fail("write", times=failed_writes)
        answer.set()
        await trio.sleep(300)
        await old.handle(world.state, "a").set(("mended",))
        await trio.sleep(31)
        assert (world.texts, await notes(old, "a", world.state)) == (["1"], ("mended", "1"))
        assert (await old.health()).ok


async def test_it_ends_the_effects_failure_and_is_carried_by_an_export(autojump_clock):
    async def flaky(effect, ctx):
        attempts.append(ctx.attempt)
        if ctx.attempt == 1:
            raise OSError("down")
        return Note("late")

    attempts, provider, copy, file = [], sa.MemoryProvider(), sa.MemoryProvider(), io.BytesIO()
    await submit(provider, "1")
    async with opened(provider, inboxes(effects={Call: flaky})) as old:
        await trio.sleep(100)
        assert await old.stuck() == []
    await sa.export(provider, file)
    await sa.restore(copy, io.BytesIO(file.getvalue()))
    assert (await sa.verify(copy)).ok
    async with opened(copy, state := newer(flaky)) as new:
        await settle(new)
        assert (attempts, await notes(new, "a", state)) == ([1, 2], ("new", "late"))


async def test_verify_names_a_result_of_another_effect():
    def swap(tx):
        (cell,) = tx.scan("effect\t", None, 10)
        item = json.loads(cell.value)
        item["result"]["id"] = "0" * 59
        tx.put([Cell(cell.key, json.dumps(item))])

    provider = sa.MemoryProvider()
    await submit(provider, "1")
    async with opened(provider, World().state) as old:
        await settle(old)
        await provider.write(swap)
    assert "its result is not its own" in (await sa.verify(provider)).problems[0]

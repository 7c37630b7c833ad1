"""One consumer, run by versions of a program that list different states."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import background, opened, take
from tests.living.machines import client, until

BRIEF = sa.Retention(revisions=1)
orders = sa.State("orders", int, retention=BRIEF)
refunds = sa.State("refunds", int, retention=BRIEF)


@contextlib.asynccontextmanager
async def running(storage, seen, declared, listed=(), **options):
    def handler(change):
        seen.append(change.current.value)

    async with opened(client(storage), *declared) as root, background() as nursery:
        await nursery.start(
            lambda **ready: root.consume("mail", handler, *listed, **options, **ready)
        )
        await settle(root)
        yield root


async def write(root, state, *values):
    for value in values:
        await root.handle(state).set(value)


async def lag(root):
    (consumer,) = (await root.health()).consumers
    return consumer.lag


@pytest.mark.parametrize("start", ["beginning", "now"])
@pytest.mark.parametrize("old_declares", [[orders], [orders, refunds]], ids=["one", "both"])
@pytest.mark.parametrize("listed", [(), (orders, refunds)], ids=["unnamed", "named"])
async def test_a_state_that_the_standby_adds_loses_nothing_in_the_overlap(
    storage, autojump_clock, nursery, start, old_declares, listed
):
    seen, retire = [], trio.Event()

    async def old_version(task_status):
        async with running(storage, seen, old_declares, [orders], start=start):
            task_status.started()
            await retire.wait()

    await nursery.start(old_version)
    async with running(storage, seen, [orders, refunds], listed, start=start) as new:
        await write(new, refunds, -1, -2)
        await write(new, orders, 1, 2)
        await until(lambda: seen == [1, 2])
        await new.prune()
        assert await lag(new) == 4
        retire.set()
        await until(lambda: len(seen) >= 4)
        await write(new, refunds, -3)
        await write(new, orders, 3)
        await settle(new)
        assert (seen, await lag(new)) == ([1, 2, -1, -2, -3, 3], 0)


async def test_a_rollback_keeps_the_place_of_the_state_that_it_does_not_know(storage, mock_clock):
    seen = []
    async with opened(client(storage), orders, refunds) as writer:
        async with running(storage, seen, [orders, refunds]) as new:
            await write(writer, refunds, -1)
            await settle(new)
        async with running(storage, seen, [orders]) as old:
            await write(writer, refunds, -2, -3)
            await write(writer, orders, 1)
            await settle(old)
        mock_clock.jump(60)
        await writer.prune()
        async with running(storage, seen, [orders, refunds]):
            assert seen == [-1, 1, -2, -3]


async def test_a_state_that_is_left_out_stops_holding_up_lag_and_pruning(storage, autojump_clock):
    seen = []
    async with running(storage, seen, [orders, refunds]):
        pass
    async with running(storage, seen, [orders, refunds], [orders]) as root:
        await write(root, refunds, -1, -2)
        await write(root, orders, 1)
        await trio.sleep(8)
        assert (seen, await lag(root)) == ([1], 0)
        assert len(await root.handle(refunds).history()) == 1


async def test_a_standby_that_leaves_a_state_out_does_not_let_it_be_pruned(storage, autojump_clock):
    seen, mended = [], trio.Event()

    async def handler(change):
        await mended.wait()
        seen.append(change.current.value)

    async with opened(client(storage), orders, refunds) as root, background() as nursery:
        await nursery.start(root.consume, "mail", handler)
        await write(root, orders, 1)
        await trio.sleep(0.1)
        await write(root, refunds, -1, -2)
        async with running(storage, [], [orders, refunds], [orders]):
            await trio.sleep(7)
            await root.prune()
        mended.set()
        await settle(root)
    assert seen == [1, -1, -2]


async def test_a_new_holder_that_leaves_a_state_out_gives_a_standby_time_to_object(
    storage, autojump_clock, nursery
):
    seen, retire = [], [trio.Event(), trio.Event()]

    async def old_version(retire, task_status):
        async with running(storage, seen, [orders, refunds], [orders]) as root:
            task_status.started()
            await retire.wait()
            await root.prune()

    await nursery.start(old_version, retire[0])
    async with running(storage, seen, [orders, refunds]) as new:
        await write(new, refunds, -1, -2)
        await trio.sleep(0.1)  # between two looks of the standby
        retire[0].set()
        await trio.sleep(0.01)
        await nursery.start(old_version, retire[1])
        retire[1].set()
        await until(lambda: -2 in seen)
    assert seen == [-1, -2]


@pytest.mark.parametrize("pruned", ["a partition", "a state"])
@pytest.mark.parametrize("reader", ["feed", "consumer"])
async def test_the_beginning_is_every_record_still_stored(provider, pruned, reader):
    device = sa.State("device", int, partitioned=True, retention=BRIEF)
    async with opened(provider, device, orders) as root, background() as nursery:
        for n in range(5):
            await root.handle(device, str(n)).set(n)
        busy = root.handle(orders) if pruned == "a state" else root.handle(device, "busy")
        for value in (10, 11, 12):
            await busy.set(value)
        await root.prune()
        if reader == "feed":
            async with root.feed() as changes:
                with trio.fail_after(20):
                    seen = [(await anext(changes)).current.value]
                    assert seen == [0]
                    seen += [change.current.value for change in await take(changes, 5)]
        else:
            seen = []
            await nursery.start(root.consume, "mail", lambda c: seen.append(c.current.value))
            await settle(root)
        assert seen == [0, 1, 2, 3, 4, 12]

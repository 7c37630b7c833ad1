"""A write that returns is stored, and one that raises Cancelled is not."""

import random

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from tests.runtime.writers import (
    WRITES,
    Add,
    Call,
    client,
    counter,
    hung,
    open_app,
    passes,
    start,
    stored,
)

every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@every_write
async def test_a_write_that_is_cancelled_from_the_start_does_not_happen(
    provider, write, mock_clock
):
    async with open_app(provider) as root:
        handle = root.handle(counter, "a")
        for revision in (1, 2):  # with no actor, then with one
            with trio.CancelScope() as scope:
                scope.cancel()
                await write(handle)
            await wait_all_tasks_blocked()
            assert scope.cancelled_caught
            assert (await handle.set(1)).revision == revision


@every_write
@pytest.mark.parametrize("stage", ["read", "write"], ids=["reading the head", "before storage"])
async def test_a_write_that_only_waits_is_cancelled_at_once(
    storage, nursery, write, stage, mock_clock
):
    async with open_app(faulty := client(storage)) as root:
        handle, pause = root.handle(counter, "a"), faulty.pause(stage)
        call = await start(nursery, write, handle)
        assert pause.reached.is_set()
        call.cancel()
        assert await call.end() == "cancelled"
        pause.resume()
        assert (await handle.set(1)).revision == 1
        assert root.statistics().pending_writes == 0


@every_write
async def test_a_write_that_storage_has_returns_in_spite_of_cancellation(
    storage, nursery, write, mock_clock
):
    async with open_app(faulty := client(storage)) as root:
        pause = faulty.pause("write", after=True)
        call = await start(nursery, write, root.handle(counter, "a"))
        call.cancel()
        await wait_all_tasks_blocked()
        assert call.outcome == "waiting"
        pause.resume()
        assert (await call.end()).revision == 1


async def test_a_cancelled_write_that_storage_sends_back_is_not_retried(
    storage, nursery, mock_clock
):
    async with open_app(faulty := client(storage)) as ours, open_app(client(storage)) as theirs:
        handle = ours.handle(counter, "a")
        await handle.set(1)
        await theirs.handle(counter, "a").set(50)
        pause = faulty.pause("write", after=True)
        call = await start(nursery, handle.dispatch, Add())
        call.cancel()
        pause.resume()
        assert await call.end() == "cancelled"
        await wait_all_tasks_blocked()
    assert await stored(storage) == [1, 50]


@pytest.mark.parametrize("mailbox_size", [1, 10], ids=["outside", "inside"])
async def test_a_write_is_cancelled_while_it_waits_at_the_mailbox(
    storage, nursery, mailbox_size, mock_clock
):
    async with open_app(faulty := client(storage), mailbox_size=mailbox_size) as root:
        pause = faulty.pause("write", after=True)
        handle = root.handle(counter, "a")
        calls = [await start(nursery, handle.dispatch, Add(n)) for n in (1, 10, 100)]
        calls[1].cancel()
        assert await calls[1].end() == "cancelled"
        pause.resume()
        await calls[2].end()
    assert await stored(storage) == [1, 101]


async def test_a_write_is_cancelled_while_it_waits_for_a_load(provider, nursery, mock_clock):
    async with open_app(provider) as root:
        handle = root.handle(hung, "a")
        call = await start(nursery, handle.dispatch, Add())
        call.cancel()
        assert await call.end() == "cancelled"
        await handle.set(5)
        await wait_all_tasks_blocked()
        assert [snapshot.value for snapshot in await handle.history()] == [5]


@pytest.mark.parametrize(
    ("victims", "history"),
    [([0], [0, 10, 110]), ([1], [0, 1, 101]), ([2], [0, 1, 11]), ([0, 1, 2], [0])],
)
async def test_writes_chained_on_a_cancelled_one_run_again(
    storage, nursery, victims, history, mock_clock
):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        first, second = faulty.pause("write"), faulty.pause("write")
        await start(nursery, handle.set, 0)
        calls = [await start(nursery, handle.dispatch, Add(n)) for n in (1, 10, 100)]
        first.resume()
        await second.reached.wait()
        for victim in victims:
            calls[victim].cancel()
            assert await calls[victim].end() == "cancelled"
        second.resume()
        outcomes = [await call.end() for call in calls]
        await wait_all_tasks_blocked()
    assert [outcome.value for outcome in outcomes if outcome != "cancelled"] == history[1:]
    assert await stored(storage) == history


async def test_a_stream_of_cancelled_writes_does_not_starve_a_patient_one(
    provider, nursery, mock_clock
):
    async with open_app(provider) as root:
        handle = root.handle(counter, "a")
        await handle.set(0)
        patient, hasty = Call(nursery, handle.dispatch, Add()), []
        while patient.outcome == "waiting":
            assert len(hasty) < 20_000
            hasty.append(Call(nursery, handle.dispatch, Add(0)))
            await passes(1)
            hasty[max(0, len(hasty) - 3)].cancel()
        assert patient.outcome.value == 1


@pytest.mark.parametrize("seed", range(8))
async def test_what_is_stored_is_exactly_the_calls_that_returned(storage, seed, mock_clock):
    """Cancellations after any number of loop passes, amid evictions, full mailboxes and a rival."""
    chance, returned, cancelled = random.Random(seed), {}, []

    async def cancel_later(scope):
        await passes(chance.randrange(chance.choice([3, 12, 60])))
        scope.cancel()

    async def caller(root, number):
        for turn in range(12):
            name, handle = f"{number}.{turn}", root.handle(counter, chance.choice("abc"))
            await passes(chance.randrange(4))
            with trio.CancelScope() as scope:
                if chance.random() < 0.7:
                    nursery.start_soon(cancel_later, scope)
                returned[name] = await handle.dispatch(Add(), metadata={"call": name})
            if scope.cancelled_caught:
                cancelled.append(name)

    mock_clock.rate = 1  # so that retries can back off
    options = {"max_active": chance.choice([1, 100]), "mailbox_size": chance.choice([1, 3, 100])}
    async with (
        open_app(client(storage), **options) as one,
        open_app(client(storage), **options) as two,
    ):
        async with trio.open_nursery() as nursery:
            for number in range(16):
                nursery.start_soon(caller, two if seed % 2 and number % 2 else one, number)
        assert one.statistics().pending_writes == two.statistics().pending_writes == 0
    async with open_app(client(storage)) as root:
        records = [s for p in "abc" for s in await root.handle(counter, p).history(limit=1000)]
    assert returned and cancelled
    assert len(records) == len(returned)
    assert all(snapshot.value == snapshot.revision for snapshot in records)
    found = {snapshot.metadata["call"]: (snapshot.position, snapshot.value) for snapshot in records}
    assert found == {name: (s.position, s.value) for name, s in returned.items()}


BULK = {
    "transact": lambda root, h: root.transact([h], lambda tx: tx.set(h, 9)),
    "dispatch_many": lambda root, h: root.dispatch_many(counter, [("a", Add())]),
    "invalidate": lambda root, h: root.invalidate(counter),
    "revert": lambda root, h: root.revert(counter, to=0),
    "erase": lambda root, h: h.erase(),
}


@pytest.mark.parametrize("write", BULK.values(), ids=BULK)
@pytest.mark.parametrize("after", [False, True], ids=["before storage", "after storage"])
async def test_the_other_writes_keep_the_same_rule(storage, nursery, write, after, mock_clock):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        await handle.set(1)
        pause = faulty.pause("write", after=after)
        call = await start(nursery, write, root, handle)
        call.cancel()
        await wait_all_tasks_blocked()
        assert call.outcome == ("waiting" if after else "cancelled")
        pause.resume()
        assert not isinstance(await call.end(), Exception)
        await wait_all_tasks_blocked()
        assert (call.outcome != "cancelled") is after
        assert (await handle.get()).revision == 1 + after

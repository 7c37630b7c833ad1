"""Failed calls, lost answers, and a write lock that someone else holds."""

import pytest
import trio

import statesman_actors as sa
from tests.runtime.writers import (
    WRITES,
    Add,
    Call,
    client,
    counter,
    open_app,
    passes,
    quota,
    start,
    stored,
    write_lock,
)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("call", ["read", "write"])
async def test_a_failed_call_is_a_provider_error_and_the_root_recovers(storage, write, call):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        faulty.fail(call)
        with pytest.raises(sa.ProviderError, match=r"app:counter\['a'\].*told to fail"):
            await write(handle)
        assert handle.cached.revision == 0
        assert (await write(handle)).revision == 1
        assert root.statistics().storage_errors == 1


async def test_a_providers_own_exception_becomes_a_provider_error(storage):
    cause = OSError("cable unplugged")
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        calls = [("read", handle.get), ("write", handle.clear), ("read", handle.history)]
        for kind, call in [*calls, ("write", lambda: root.invalidate(counter))]:
            faulty.fail(kind, error=cause)
            with pytest.raises(sa.ProviderError, match="cable unplugged") as caught:
                await call()
            assert caught.value.__cause__ is cause


async def test_a_failure_hits_only_its_batch_and_each_caller_has_its_own_error(
    storage, nursery, mock_clock
):
    async with open_app(faulty := client(storage)) as root:
        pause = faulty.pause("write")
        faulty.fail("write")
        calls = [await start(nursery, root.handle(counter, p).dispatch, Add()) for p in "abbc"]
        pause.resume()
        first, b, later, c = [await call.end() for call in calls]
    assert (first.value, later.value) == (1, 1)
    assert type(b) is type(c) is sa.ProviderError
    assert "['b']" in str(b) and "['c']" in str(c)


async def test_storage_trouble_is_never_a_loaders_fault(storage):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(quota, "a")
        faulty.fail("write")
        with pytest.raises(sa.ProviderError):
            await handle.get(sa.Read.FRESH)
        assert (await handle.history(), root.statistics().faults) == ([], 0)
        assert (await handle.get()).value == 100


async def test_a_lost_answer_to_a_commit_that_happened_is_found(storage):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        faulty.lose_answer(committed=True)
        assert (await handle.dispatch(Add())).value == 1
        assert (await handle.dispatch(Add())).value == 2
    assert await stored(storage) == [1, 2]


async def test_a_lost_answer_to_a_commit_that_did_not_happen_is_a_plain_failure(storage):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        faulty.lose_answer(committed=False)
        with pytest.raises(sa.ProviderError, match="did not happen"):
            await handle.dispatch(Add())
        assert (await handle.dispatch(Add(5))).position == 1
    assert await stored(storage) == [5]


@pytest.mark.parametrize("committed", [True, False])
async def test_a_rivals_equal_commit_is_not_mistaken_for_a_lost_one(
    storage, nursery, mock_clock, committed
):
    async with open_app(faulty := client(storage)) as ours, open_app(client(storage)) as theirs:
        faulty.lose_answer(committed=committed)
        look_up = faulty.pause("write")
        call = await start(nursery, ours.handle(counter, "a").dispatch, Add())
        await theirs.handle(counter, "a").dispatch(Add())
        look_up.resume()
        assert type(await call.end()) is (sa.Snapshot if committed else sa.ProviderError)
        assert (await ours.handle(counter, "a").get()).value == 1 + committed


async def test_the_look_up_outlasts_a_short_outage_and_a_cancellation(storage, autojump_clock):
    async with open_app(faulty := client(storage)) as root:
        faulty.lose_answer()
        faulty.fail("write", times=5)
        with trio.move_on_after(0.001) as scope:
            assert (await root.handle(counter, "a").dispatch(Add())).value == 1
        assert scope.cancel_called and not scope.cancelled_caught


@pytest.mark.parametrize("committed", [True, False])
async def test_a_look_up_that_proves_nothing_is_reported_and_nothing_is_applied_twice(
    storage, autojump_clock, committed
):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        await handle.set(10)
        faulty.lose_answer(committed=committed)
        faulty.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError, match=r"app:counter\['a'\].*idempotency key"):
            await handle.dispatch(Add())
        faulty.heal()
        assert (await handle.get()).value == 10 + committed
        await handle.dispatch(Add(100))
    assert await stored(storage) == ([10, 11, 111] if committed else [10, 110])


async def test_a_read_that_overlapped_an_unknown_commit_does_not_hide_it(
    storage, nursery, autojump_clock
):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        await handle.set(10)
        reading = faulty.pause("read")
        faulty.delay("read", 0)  # so that the head check is a read
        reader = await start(nursery, handle.get)
        faulty.lose_answer(committed=True)
        faulty.fail("write", times=None)
        writer = await start(nursery, handle.dispatch, Add())
        reading.resume()
        await reader.end()
        assert type(await writer.end()) is sa.CommitUnknownError
        faulty.heal()
        assert (await handle.get()).value == 11


async def test_a_refusal_that_rode_with_an_unknown_commit_is_not_unknown(
    storage, nursery, autojump_clock
):
    async with open_app(faulty := client(storage)) as root:
        handle, pause = root.handle(counter, "a"), faulty.pause("write")
        faulty.lose_answer()
        faulty.fail("write", times=None)
        calls = [await start(nursery, handle.dispatch, Add(n)) for n in (1, 1, -9)]
        pause.resume()
        kinds = [type(await call.end()) for call in calls]
    assert kinds == [sa.Snapshot, sa.CommitUnknownError, sa.ProviderError]


async def test_a_write_waits_for_a_held_lock_while_reads_go_on(shared, nursery):
    async with open_app(shared.provider()) as root:
        handle = root.handle(counter, "a")
        await handle.set(1)
        async with write_lock(shared):
            call = Call(nursery, handle.dispatch, Add())
            async with open_app(shared.provider()) as newcomer:
                assert (await newcomer.handle(counter, "a").get()).value == 1
            assert (await handle.get()).value == len(await handle.history()) == 1
            assert call.outcome == "waiting"
        assert (await call.end()).value == 2


LOCKED_OUT = {
    "dispatch": lambda root: root.handle(counter, "a").dispatch(Add()),
    "invalidate all": lambda root: root.invalidate(counter),
}


@pytest.mark.parametrize("write", LOCKED_OUT.values(), ids=LOCKED_OUT)
@pytest.mark.parametrize("waited", [10, 600], ids=["first attempt", "later attempt"])
async def test_cancellation_does_not_wait_for_a_held_lock(
    shared, nursery, mock_clock, write, waited, pytestconfig
):
    provider = shared.provider()
    provider.takes_plans = False  # a plan that has been sent waits out one attempt at the lock
    async with open_app(provider) as root:
        await root.handle(counter, "a").set(1)
        async with write_lock(shared):
            call = Call(nursery, write, root)
            await passes(waited)
            call.cancel()
            await passes(5 if pytestconfig.getoption("host") == "trio" else 10)  # there and back
            assert call.outcome == "cancelled"
        mock_clock.autojump_threshold = 0
        await trio.sleep(1)
        assert (await root.handle(counter, "a").set(2)).revision == 2


@pytest.mark.parametrize("write", LOCKED_OUT.values(), ids=LOCKED_OUT)
async def test_a_lock_held_for_30_seconds_is_a_provider_error(shared, mock_clock, write):
    async with open_app(shared.provider()) as root:
        await root.handle(counter, "a").set(1)
        async with write_lock(shared):
            mock_clock.rate = 100
            with pytest.raises(sa.ProviderError, match=r"lock.*30 s"):
                await write(root)
            assert trio.current_time() >= 30
        await write(root)
        assert (await root.handle(counter, "a").get()).revision == 2


async def test_a_root_closes_while_its_write_waits_for_a_held_lock(shared, nursery, mock_clock):
    await stored(shared)
    async with write_lock(shared):
        async with open_app(shared.provider()) as root:
            await root.handle(counter, "a").get()
            call = Call(nursery, root.handle(counter, "a").set, 1)
            await passes(10)
        assert type(await call.end()) is trio.ClosedResourceError
    assert await stored(shared) == []

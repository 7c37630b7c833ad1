"""Two independent clients of one storage: retries, and refusals decided on the true head."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.runtime.writers import (
    WRITES,
    Add,
    Overdraft,
    client,
    counter,
    open_app,
    quota,
    start,
    stored,
)
from tests.storages import MemoryStorage


@pytest.fixture
async def pair(storage):
    """Our faulty provider, our handle, and a rival's handle on the same partition."""
    async with open_app(faulty := client(storage)) as ours, open_app(client(storage)) as theirs:
        yield faulty, ours.handle(counter, "a"), theirs.handle(counter, "a")


async def test_each_client_reads_the_others_commit_at_once(shared):
    async with open_app(shared.provider()) as one, open_app(shared.provider()) as two:
        for turn, (writer, reader) in enumerate([(one, two), (two, one)] * 10, 1):
            await writer.handle(counter, "a").dispatch(Add())
            await reader.handle(counter, "b").dispatch(Add())  # must not hide the other's commit
            assert (await reader.handle(counter, "a").get()).value == turn


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
async def test_a_write_that_loses_a_race_lands_after_the_winner(pair, nursery, mock_clock, write):
    faulty, ours, theirs = pair
    pause = faulty.pause("write")
    call = await start(nursery, write, ours)
    await theirs.set(50)
    pause.resume()
    assert (await call.end()).revision == 2
    assert (await ours.history())[1].value == 50


async def test_a_whole_chain_runs_again_on_the_winners_head(pair, nursery, mock_clock, storage):
    faulty, ours, theirs = pair
    first, second = faulty.pause("write"), faulty.pause("write")
    await start(nursery, ours.set, 1)
    calls = [await start(nursery, ours.dispatch, Add(n)) for n in (1, 2, 3)]
    first.resume()
    await second.reached.wait()
    await theirs.set(50)
    second.resume()
    assert [(await call.end()).value for call in calls] == [51, 53, 56]
    assert await stored(storage) == [1, 50, 51, 53, 56]


async def test_a_refusal_that_only_an_outdated_head_warrants_is_not_raised(pair):
    _, ours, theirs = pair
    await ours.set(0)
    await theirs.set(10)
    assert (await ours.dispatch(Add(-10))).value == 0


async def test_a_write_that_only_an_outdated_head_allows_is_refused(pair, storage):
    _, ours, theirs = pair
    await ours.set(10)
    await theirs.set(3)
    with pytest.raises(Overdraft, match="3"):
        await ours.dispatch(Add(-10))
    assert await stored(storage) == [10, 3]


@pytest.mark.parametrize("fate", ["cancelled", "failed"])
@pytest.mark.parametrize("doubt", ["reducer", "revision"])
async def test_a_refusal_is_not_decided_on_a_write_that_never_lands(
    pair, nursery, mock_clock, fate, doubt
):
    faulty, ours, _ = pair
    first = faulty.pause("write")
    await start(nursery, ours.set, 10)
    second = faulty.pause("write") if fate == "cancelled" else faulty.fail("write")
    spender = await start(nursery, ours.dispatch, Add(-10))
    expected = 1 if doubt == "revision" else None
    behind = await start(nursery, lambda: ours.dispatch(Add(-4), expected_revision=expected))
    first.resume()
    if fate == "cancelled":
        await second.reached.wait()
        spender.cancel()
        assert await spender.end() == "cancelled"
        second.resume()
        assert (await behind.end()).value == 6
    else:
        assert type(await spender.end()) is type(await behind.end()) is sa.ProviderError


async def test_a_conflict_on_one_partition_fails_no_other_in_the_batch(
    storage, nursery, mock_clock
):
    async with open_app(faulty := client(storage)) as ours, open_app(client(storage)) as theirs:
        pause = faulty.pause("write")
        await start(nursery, ours.handle(counter, "first").set, 1)
        loser = await start(nursery, lambda: ours.handle(counter, "a").set(1, expected_revision=0))
        others = [await start(nursery, ours.handle(counter, p).dispatch, Add()) for p in "bc"]
        await theirs.handle(counter, "a").set(50)
        pause.resume()
        assert (await loser.end()).actual_revision == 1
        assert [(await call.end()).revision for call in others] == [1, 1]
        assert ours.statistics().conflicts == 1


async def test_a_retry_on_a_state_with_a_loader_acquires_again(storage, nursery, mock_clock):
    async with open_app(faulty := client(storage)) as ours, open_app(client(storage)) as theirs:
        await ours.handle(quota, "a").set(5)
        pause = faulty.pause("write")
        call = await start(nursery, ours.handle(quota, "a").dispatch, Add())
        await theirs.handle(quota, "a").invalidate()
        pause.resume()
        assert (await call.end()).value == 101


class Outpaced(FaultyProvider):
    """Awaits `rival`, if there is one, before each of its own writes."""

    rival = None

    async def write(self, work):
        if self.rival is not None:
            await self.rival()
        return await super().write(work)


async def test_a_write_that_has_lost_many_times_can_still_use_a_lock_that_is_kept(autojump_clock):
    async def rival():
        """After a slow spell, it comes first only when the loser has paused and so let go."""
        times.append(trio.current_time())
        if len(times) <= 12 or times[-1] > times[-2]:
            await theirs.handle(counter, "a").dispatch(Add())

    times, storage = [], MemoryStorage()
    async with (
        open_app(slow := Outpaced(storage.provider())) as ours,
        open_app(client(storage)) as theirs,
    ):
        slow.rival = rival
        await ours.handle(counter, "a").dispatch(Add())
        assert trio.current_time() < 1


async def test_a_write_that_always_loses_gives_up_after_30_seconds(storage, autojump_clock):
    async def rival():
        attempts.append(trio.current_time())
        await theirs.handle(counter, "a").set(0)
        autojump_clock.jump(4)

    attempts, outpaced = [], Outpaced(storage.provider())
    async with open_app(outpaced) as ours, open_app(client(storage)) as theirs:
        outpaced.rival = rival
        with pytest.raises(sa.ConcurrencyError, match=r"app:counter\['a'\].*30 s") as caught:
            await ours.handle(counter, "a").dispatch(Add())
        assert 30 <= trio.current_time() - attempts[0] < 40
        assert attempts[6] - attempts[5] > 4.001, "it backs off after each round of three"
        assert caught.value.actual_revision == len(attempts)
        outpaced.rival = None
        await ours.handle(counter, "a").dispatch(Add())
    assert await stored(storage) == [0] * len(attempts) + [1]


async def test_busy_clients_lose_no_increment(shared):
    async def increment(root):
        for _ in range(10):
            values.append((await root.handle(counter, "a").dispatch(Add())).value)

    values = []
    async with (
        open_app(shared.provider()) as one,
        open_app(shared.provider()) as two,
        trio.open_nursery() as nursery,
    ):
        for root in [one, two] * 10:
            nursery.start_soon(increment, root)
    assert sorted(values) == await stored(shared) == list(range(1, 201))

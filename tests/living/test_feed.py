import pytest
import trio

import statesman_actors as sa
from tests.living.domain import Add, account, note, opened, take, transfer


async def test_a_feed_gives_every_commit_once_in_order_and_then_goes_live(provider):
    async with opened(provider, account) as root:
        await root.dispatch_many(account, [(f"p{n % 7}", Add(1)) for n in range(2500)])

        async def write():
            for n in range(50):
                await root.handle(account, f"p{n % 9}").dispatch(Add(1))

        async with root.feed(account) as changes, trio.open_nursery() as nursery:
            nursery.start_soon(write)
            seen = await take(changes, 2550)
        assert [change.current.position for change in seen] == [*range(1, 2551)]
        assert len({change.id for change in seen}) == 2550
        for change in seen:
            current, previous = change.current, change.previous
            assert (previous.partition, previous.value) == (current.partition, current.value - 1)
        assert seen[0].previous.status is sa.Status.ABSENT


async def test_a_feed_covers_only_its_states_of_its_root(provider):
    async with (
        opened(provider, account, note) as root,
        sa.open_root("other", [account], provider) as other,
        root.feed(account) as changes,
    ):
        await other.handle(account, "a").set(1)
        await root.handle(note, "n").set("text")
        mine = await root.handle(account, "a").set(2)
        assert (await anext(changes)).current == mine


async def test_a_feed_resumes_after_a_position_with_the_same_ids(storage):
    async with opened(storage.provider(), account) as root:
        a, b = root.handle(account, "a"), root.handle(account, "b")
        await a.set(5)
        await root.transact([a, b], transfer(a, b, 1))
        await root.invalidate(account)
        async with root.feed() as changes:
            await take(changes, 2)
            position, rest = changes.position, await take(changes, 3)
    async with opened(storage.provider(), account) as root, root.feed(after=position) as changes:
        again = await take(changes, 3)
    assert [(c.id, c.current, c.previous) for c in again] == [
        (c.id, c.current, c.previous) for c in rest
    ]


async def test_a_feed_starts_at_the_oldest_stored_record_and_passes_over_nothing(storage):
    async with opened(storage.provider(retention=sa.Retention(revisions=2)), account) as root:
        await root.handle(account, "old").set(1)
        async with root.feed() as stalled:
            await root.dispatch_many(account, [("a", Add(1))] * 5)
            await root.prune()
            with pytest.raises(sa.HistoryNotRetainedError):
                await anext(stalled)
        async with root.feed() as changes:
            old, first, second = await take(changes, 3)
        assert old.current.partition == "old"
        assert (first.current.value, first.previous, second.previous) == (4, None, first.current)
        with pytest.raises(sa.HistoryNotRetainedError, match="Start at 4") as refused:
            async with root.feed(after=3):
                pass
        assert (refused.value.reason, refused.value.retained) == ("outside-window", range(4, 7))


async def test_a_feed_that_keeps_up_is_not_overtaken_by_pruning(storage, autojump_clock):
    keep = sa.Retention(revisions=1)
    async with opened(storage.provider(retention=keep), account) as root, root.feed() as changes:

        async def write():
            for _ in range(20):
                await root.dispatch_many(account, [("a", Add(1))] * 10)
                await trio.sleep(0.25)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            assert [c.current.value for c in await take(changes, 200)] == [*range(1, 201)]
        assert len(await root.handle(account, "a").history(1000)) < 100


async def test_large_values_are_fed_across_pages(provider):
    async with opened(provider, note) as root:
        for letter in "abcd":
            await root.handle(note, "n").set(letter * 3_000_000)
        async with root.feed() as changes:
            seen = await take(changes, 4)
        assert [c.current.value[0] for c in seen] == [*"abcd"]
        assert seen[-1].previous.value[0] == "c"


@pytest.mark.parametrize(("after", "error"), [(1, ValueError), (-1, ValueError), ("0", TypeError)])
async def test_a_feed_refuses_a_position_that_does_not_exist(provider, after, error):
    async with opened(provider, account) as root:
        with pytest.raises(error):
            async with root.feed(after=after):
                pass
        assert root.statistics().subscribers == 0

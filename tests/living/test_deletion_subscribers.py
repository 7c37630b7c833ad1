"""What watches, feeds and consumers get of a partition that is deleted, removed and made again."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import note, opened
from tests.living.test_deletion import NAME, each_way, exported, remove


def told(snapshot):
    return snapshot.value if snapshot.has_value else snapshot.operation


async def take(subscription):
    found = await anext(subscription)
    return told(found.current if isinstance(found, sa.Change) else found)


SUBSCRIPTIONS = {
    "watch": lambda root, handle: handle.watch(),
    "feed": lambda root, handle: handle.feed(),
    "root feed": lambda root, handle: root.feed(note),
}


@each_way
@pytest.mark.parametrize("kind", SUBSCRIPTIONS)
@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_subscriber_gets_one_deletion_for_each_life(storage, delete, kind, elsewhere):
    async with opened(storage.provider(), note) as root, opened(storage.twin(), note) as other:
        if elsewhere and storage.kind == "memory":
            pytest.skip("a root in memory does not poll")
        writer = other if elsewhere else root
        handle = writer.handle(note, "a")
        await handle.set("life 0")
        async with SUBSCRIPTIONS[kind](root, root.handle(note, "a")) as subscription:
            for life in range(3):
                assert await take(subscription) == f"life {life}"
                await delete(writer, handle)
                assert await take(subscription) is sa.Operation.DELETED
                if life:
                    await writer.prune()
                    await root.handle(note, "a").get()
                await handle.set(f"life {life + 1}")


@pytest.mark.parametrize("kind", ["watch", "feed"])
async def test_the_removal_of_other_partitions_is_no_news(provider, mock_clock, kind):
    async with opened(provider, note) as root:
        handle, other = root.handle(note, "a"), root.handle(note, "other")
        async with SUBSCRIPTIONS[kind](root, handle) as subscription:
            if kind == "watch":
                assert (await anext(subscription)).revision == 0
            for _ in range(20):
                await other.set("x")
                await remove(root, other)
                await handle.get()
            for text in ("one", "two"):
                await handle.set(text)
            assert [await take(subscription) for _ in range(2)] == ["one", "two"]
            assert getattr(subscription, "skipped", 0) == 0


@pytest.mark.parametrize("made_again", [False, True])
async def test_a_feed_that_missed_the_deletion_still_gets_it(provider, mock_clock, made_again):
    async with opened(provider, note) as root:
        handle = root.handle(note, "a")
        reached = (await handle.set("old")).revision
        await remove(root, handle)
        if made_again:
            await handle.set("new")
        async with handle.feed(after=reached) as resumed, handle.feed() as fresh:
            assert await take(resumed) is sa.Operation.DELETED
            if not made_again:
                await handle.set("new")
            for feed in (resumed, fresh):
                change = await anext(feed)
                assert (change.current.value, change.previous.status) == ("new", sa.Status.ABSENT)


async def test_a_root_feed_is_refused_across_a_removal(provider, mock_clock):
    async with opened(provider, note) as root:
        handle = root.handle(note, "a")
        reached = (await handle.set("old")).position
        await remove(root, handle)
        with pytest.raises(sa.HistoryNotRetainedError):
            async with root.feed(note, after=reached):
                pass


async def test_the_name_stays_until_consumers_have_passed_the_deletion(provider, mock_clock):
    got = []

    async def consume():
        async with trio.open_nursery() as nursery:
            handler = lambda change: got.append((change.current.partition, told(change.current)))  # noqa: E731
            await nursery.start(root.consume, "mirror", handler, note)
            await settle(root)
            nursery.cancel_scope.cancel()

    async with opened(provider, note) as root:
        handle = root.handle(note, NAME)
        await handle.set("x")
        await consume()
        await remove(root, handle)
        assert NAME.encode() in await exported(provider)
        await consume()
        await root.prune()
        assert NAME.encode() not in await exported(provider)
        await handle.set("y")
        await consume()
    assert got == [(NAME, "x"), (NAME, sa.Operation.DELETED), (NAME, "y")]

"""A partition's stored past."""

import pytest
import trio

import statesman_actors as sa
from tests.runtime.sources import Source, opened, seen

COUNTER = sa.State("counter", int, partitioned=True, initial=0)


async def test_history_holds_every_snapshot_as_it_was_committed(storage, autojump_clock):
    source = Source()
    state = source.state(freshness=sa.Freshness(fresh_for=10, stale_while_revalidate=10))
    async with opened(state, storage.provider()) as (_, handle):
        written = [await handle.set("a", metadata={"by": "me"}), await handle.update(str.upper)]
        written.append(await handle.refresh())
        source.error = OSError("down")
        written += [await handle.refresh(), await handle.invalidate(), await handle.clear()]
    await trio.sleep(60)
    async with opened(state, storage.provider()) as (_, handle):
        history = await handle.history()
    assert history == written[::-1]
    assert [(s.revision, s.operation.name, *seen(s)) for s in history] == [
        (6, "CLEARED", "CLEARED", None),
        (5, "INVALIDATED", "INVALIDATED", "load 1"),
        (4, "FAULTED", "FAULTED", "load 1"),
        (3, "REFRESHED", "READY", "load 1"),
        (2, "UPDATED", "READY", "A"),
        (1, "SET", "READY", "a"),
    ]
    assert [s.error and s.error.message for s in history] == [None, None, "down", None, None, None]
    assert [dict(s.metadata) for s in history] == [{}] * 5 + [{"by": "me"}]
    assert source.loads == 2


async def test_limit_and_before_page_through_one_partition(provider):
    async def revisions(*args, **options):
        return [snapshot.revision for snapshot in await handle.history(*args, **options)]

    async with opened(COUNTER, provider, "a") as (root, handle):
        assert await revisions() == []
        async with trio.open_nursery() as nursery:
            for value in range(1200):
                nursery.start_soon(handle.set, value)
            nursery.start_soon(root.handle(COUNTER, "ab").set, 1)
        assert await revisions() == list(range(1200, 1100, -1))
        assert await revisions(5000) == list(range(1200, 0, -1))
        assert await revisions(2, before=5) == [4, 3]
        assert await revisions(before=3) == [2, 1]
        assert await revisions(1, before=9999) == [1200]
        assert await revisions(before=1) == await revisions(before=0) == await revisions(0) == []


async def test_large_values_do_not_cut_history_short(provider):
    size = 5 * 1024 * 1024
    async with opened(sa.State("text", str), provider) as (_, handle):
        for letter in "abc":
            await handle.set(letter * size)
        history = await handle.history()
    assert [(s.value[0], len(s.value)) for s in history] == [(letter, size) for letter in "cba"]


async def test_history_includes_another_writers_commits(shared):
    async with (
        opened(COUNTER, shared.provider(), "a") as (_, handle),
        opened(COUNTER, shared.provider(), "a") as (_, other),
    ):
        await handle.set(1)
        await other.set(2)
        assert [snapshot.value for snapshot in await handle.history()] == [2, 1]


async def test_a_record_that_no_longer_decodes_does_not_hide_the_others(storage):
    async with opened(sa.State("value", int), storage.provider()) as (_, handle):
        await handle.set(1)
    async with opened(sa.State("value", str), storage.provider()) as (_, handle):
        await handle.set("one")
        new, old = await handle.history()
    assert new.value == "one"
    with pytest.raises(sa.SchemaError, match="app:value revision 1"):
        _ = old.value


@pytest.mark.parametrize("name", ["limit", "before"])
@pytest.mark.parametrize(
    ("bad", "error"), [(-1, ValueError), (2**70, ValueError), (1.5, TypeError), (True, TypeError)]
)
async def test_a_bad_bound_is_refused_by_name(name, bad, error):
    async with opened(COUNTER, sa.MemoryProvider(), "a") as (_, handle):
        with pytest.raises(error, match=name):
            await handle.history(**{name: bad})

"""What a snapshot says, and how recent the head behind it is."""

import math
import pickle
from datetime import UTC, timedelta

import pytest
import trio
from trio.testing import assert_checkpoints

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.runtime.sources import TICK, Source, begin, opened, seen

COUNTER = sa.State("counter", int, initial=7)
NOTE = sa.State("note", str | None, partitioned=True, freshness=sa.Freshness(fresh_for=10))
HEAD_MODES = [sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE, sa.Read.FRESH]
FIELDS = ["revision", "position", "operation", "path", "partition", "committed_at", "fresh_until"]
FIELDS += ["value", "has_value", "status", "error", "metadata"]


def fields(snapshot):
    return {name: getattr(snapshot, name) for name in FIELDS}


async def test_a_snapshot_describes_its_record_also_after_a_restart(storage, autojump_clock):
    async with opened(NOTE, storage.provider(), "ada") as (root, handle):
        await root.handle(NOTE, "bob").set("first")
        written, now = await handle.set("hello", metadata={"by": "me"}), root.now()
    async with opened(NOTE, storage.provider(), "ada") as (_, handle):
        assert fields(await handle.get()) == fields(written)
    assert written.committed_at.tzinfo is UTC
    assert fields(written) == {
        "value": "hello",
        "has_value": True,
        "status": sa.Status.READY,
        "revision": 1,
        "position": 2,
        "operation": sa.Operation.SET,
        "path": "note",
        "partition": "ada",
        "committed_at": now,
        "fresh_until": now + timedelta(seconds=10),
        "error": None,
        "metadata": {"by": "me"},
    }


async def test_a_snapshot_never_changes(provider, autojump_clock):
    async with opened(NOTE, provider, "ada") as (_, handle):
        snapshot = await handle.set("hello", metadata={"by": "me"})
        before = fields(snapshot)
        for name in FIELDS:
            with pytest.raises(AttributeError):
                setattr(snapshot, name, None)
        with pytest.raises(TypeError):
            snapshot.metadata["by"] = "you"
        await trio.sleep(11)
        await handle.invalidate()
        await handle.set("goodbye")
        assert fields(snapshot) == before == fields(pickle.loads(pickle.dumps(snapshot)))


async def test_staleness_is_worked_out_when_read_and_writes_nothing(provider, autojump_clock):
    async with opened(NOTE, provider, "ada") as (_, handle):
        await handle.set("hello")
        await trio.sleep(10)
        assert seen(handle.cached) == ("READY", "hello")
        await trio.sleep(TICK)
        assert seen(handle.cached) == ("STALE", "hello")
        assert [snapshot.status for snapshot in await handle.history()] == [sa.Status.READY]


async def test_a_stored_none_is_a_value_and_its_absence_is_not(provider):
    async with opened(NOTE, provider, "ada") as (_, handle):
        absent, none, cleared = await handle.get(), await handle.set(None), await handle.clear()
    assert (none.has_value, none.value) == (True, None)
    assert (absent.revision, absent.operation, absent.committed_at) == (0, None, None)
    for snapshot, status in ((absent, "ABSENT"), (cleared, "CLEARED")):
        assert not snapshot.has_value
        with pytest.raises(sa.StateUnavailableError, match=rf"note\['ada'\].*{status}") as caught:
            _ = snapshot.value
        assert caught.value.snapshot is snapshot


async def test_initial_shows_through_absence_and_clearing_and_is_never_written(provider):
    async with opened(COUNTER, provider) as (_, handle):
        assert seen(await handle.get()) == seen(handle.cached) == ("ABSENT", 7)
        assert await handle.history() == []
        await handle.set(1)
        assert seen(await handle.clear()) == seen(await handle.get()) == ("CLEARED", 7)
        with pytest.raises(sa.StateUnavailableError, match="CLEARED"):
            await handle.get(sa.Read.FRESH)
        assert len(await handle.history()) == 2


async def test_an_unused_handle_shows_no_value_and_asks_no_storage(storage):
    async with opened(COUNTER, storage.provider()) as (_, handle):
        await handle.set(1)
    faulty = FaultyProvider(storage.provider())
    async with opened(COUNTER, faulty) as (_, handle):
        faulty.fail("read", times=None)
        assert seen(handle.cached) == seen(await handle.get(sa.Read.CACHED)) == ("ABSENT", None)
        faulty.heal()
        assert seen(await handle.get()) == seen(handle.cached) == ("READY", 1)


@pytest.mark.parametrize("mode", HEAD_MODES)
async def test_a_head_read_never_skips_its_check(provider, mode):
    faulty = FaultyProvider(provider)
    async with opened(COUNTER, faulty) as (_, handle):
        await handle.set(1)
        await handle.get(mode)
        faulty.fail("read")
        with pytest.raises(sa.ProviderError):
            await handle.get(mode)


@pytest.mark.parametrize("mode", HEAD_MODES)
async def test_a_head_read_reflects_another_writer_and_a_cached_one_does_not(shared, mode):
    async with (
        opened(COUNTER, shared.provider()) as (_, handle),
        opened(COUNTER, shared.provider()) as (_, other),
    ):
        await handle.set(0)
        for value in range(1, 20):
            await other.set(value)
            assert (await handle.get(sa.Read.CACHED)).value == value - 1
            assert (await handle.get(mode)).value == value


async def test_a_read_does_not_join_a_check_that_began_before_it(shared, nursery, autojump_clock):
    faulty = FaultyProvider(shared.provider())
    async with (
        opened(COUNTER, faulty) as (_, handle),
        opened(COUNTER, shared.provider()) as (_, other),
    ):
        await handle.set(1)
        answer = faulty.pause("read", after=True)
        early = await begin(nursery, handle.get)
        await other.set(2)
        late = await begin(nursery, handle.get)
        answer.resume()
        await trio.testing.wait_all_tasks_blocked()
        assert early.result.value in (1, 2)
        assert late.result.value == 2


async def test_waiting_readers_share_one_check(provider):
    async with opened(COUNTER, provider) as (root, handle):
        await handle.set(1)
        before = root.statistics().head_checks
        async with trio.open_nursery() as nursery:
            for _ in range(500):
                nursery.start_soon(handle.get)
        assert 1 <= root.statistics().head_checks - before <= 3


async def test_age_survives_a_restart(storage, autojump_clock):
    async with opened(NOTE, storage.provider(), "ada") as (_, handle):
        await handle.set("hello")
    await trio.sleep(10 + TICK)
    async with opened(NOTE, storage.provider(), "ada") as (_, handle):
        assert seen(await handle.get()) == ("STALE", "hello")


@pytest.mark.parametrize("mode", sa.Read)
async def test_every_read_is_a_checkpoint(provider, mode):
    async with opened(Source().state(), provider) as (_, handle):
        for _ in ("cold", "warm"):
            with assert_checkpoints():
                await handle.get(mode)
        with assert_checkpoints():
            await handle.history(0)
        with assert_checkpoints():
            await handle.refresh()


@pytest.mark.parametrize("mode", ["fresh", None, True])
async def test_a_mode_must_be_a_read(mode):
    async with opened(COUNTER, sa.MemoryProvider()) as (_, handle):
        with pytest.raises(TypeError, match=r"Read\.FRESH"):
            await handle.get(mode)


def note(fresh_for, **options):
    return sa.State("note", str, freshness=sa.Freshness(fresh_for=fresh_for), **options)


@pytest.mark.parametrize(("before", "after"), [(100, 10), (math.inf, 10), (10, 100)])
async def test_a_changed_policy_may_shorten_a_stored_window_but_not_extend_it(
    storage, autojump_clock, before, after
):
    source = Source()
    source.error = OSError("down")
    async with opened(note(before), storage.provider()) as (_, handle):
        until = (await handle.set("hello")).committed_at + timedelta(seconds=10)
    await trio.sleep(5)
    async with opened(note(after, loader=source.load), storage.provider()) as (_, handle):
        assert (await handle.get()).fresh_until == until
        assert (await handle.refresh()).fresh_until == until

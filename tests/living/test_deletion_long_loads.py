"""However long a load takes, it undoes no deletion or write, and is not dropped for nothing."""

import contextlib
import io

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._ledger import epochs
from tests.ledger.tables import query
from tests.living.domain import opened
from tests.living.test_deletion import NAME, assert_sound, by_handle, by_transaction, exported
from tests.runtime.sources import Call, Source

RECENT, DAY, PREFIX = 2, 86_400, NAME[:5]
plain = sa.State("source/value", str, partitioned=True)


@pytest.fixture(autouse=True)
def short_epoch(monkeypatch):
    monkeypatch.setattr(epochs, "_RECENT", RECENT)
    monkeypatch.setattr(epochs, "_PAGE", 2)


async def by_prefix(root, handle):
    await root.delete(handle.state, partition_prefix=PREFIX)


each_way = pytest.mark.parametrize("delete", [by_handle, by_transaction, by_prefix])


@pytest.fixture
def source():
    return Source()


def declared(source, repeatable=False, **options):
    refresh = sa.Refresh(repeatable=repeatable, timeout=100 * DAY)
    return source.state(partitioned=True, refresh=refresh, **options)


@contextlib.asynccontextmanager
async def loading(source, handle):
    """The block runs while the first load is held. Any later load goes through."""
    call, source.holding = Call(), True
    async with trio.open_nursery() as nursery:
        nursery.start_soon(call.run, handle.refresh)
        while not source.held:
            await wait_all_tasks_blocked(0.001)
        source.holding = False
        try:
            yield call
        finally:
            source.held[0].set()


@contextlib.asynccontextmanager
async def two_roots(storage, state, theirs=None):
    """On memory the second is the first, since nobody else can reach it."""
    async with opened(storage.provider(), state) as root:
        if storage.kind == "memory":
            yield root, root
        else:
            async with opened(storage.provider(), theirs or state) as other:
                yield root, other


async def crowd_out(root, state):
    for n in range(RECENT + 3):
        await root.delete(state, partition_prefix=f"other {n}")
        await root.invalidate(state, f"other {n}")


async def values(provider):
    async with opened(provider, plain) as root:
        return [s.value for s in await root.handle(plain, NAME).history() if s.has_value]


@each_way
async def test_a_deletion_stops_a_first_load_however_many_follow(
    storage, mock_clock, source, delete
):
    state = declared(source)
    async with (
        two_roots(storage, state) as (root, other),
        loading(source, root.handle(state, NAME)),
    ):
        await crowd_out(other, state)
        await delete(other, other.handle(state, NAME))
        await crowd_out(other, state)
        assert PREFIX.encode() not in await exported(storage.twin())
    assert "load 1" not in await values(storage.provider())
    await assert_sound(storage.provider())


async def test_deletions_of_others_or_from_before_it_cost_no_token(storage, mock_clock, source):
    state = declared(source)
    async with two_roots(storage, state) as (root, other):
        await by_prefix(other, other.handle(state, NAME))
        async with loading(source, root.handle(state, NAME)):
            await crowd_out(other, state)
    assert "load 1" in await values(storage.provider())


async def test_old_deletions_leave_and_a_load_that_needs_them_is_reported_lost(
    mock_clock, source, caplog
):
    state, provider = declared(source), sa.MemoryProvider()
    async with opened(provider, state) as root:
        async with loading(source, root.handle(state, NAME)) as call:
            await by_prefix(root, root.handle(state, NAME))
            await crowd_out(root, state)
            await sa.restore(sa.MemoryProvider(), io.BytesIO(await exported(provider)))
            mock_clock.jump(6 * DAY)
            await root.prune()
            assert b'"overflow' in await exported(provider)
            mock_clock.jump(2 * DAY)
            await root.prune()
            assert b'"overflow' not in await exported(provider)
        assert isinstance(call.error, sa.HistoryNotRetainedError)
    assert "its value is lost" in caplog.text
    assert await values(provider) == []


async def test_a_state_whose_loads_can_be_repeated_keeps_no_old_deletions(source):
    async with opened(provider := sa.MemoryProvider(), state := declared(source, True)) as root:
        await crowd_out(root, state)
    assert b'"overflow' not in await exported(provider)


@each_way
@pytest.mark.parametrize("repeatable", [False, True])
async def test_an_opener_without_the_loader_stops_a_first_load(
    shared, mock_clock, source, delete, repeatable
):
    state = declared(source, repeatable)
    async with (
        opened(shared.provider(), plain) as script,
        opened(shared.provider(), state) as root,
        loading(source, root.handle(state, NAME)),
    ):
        await delete(script, script.handle(plain, NAME))
    assert "load 1" not in await values(shared.provider())


@each_way
async def test_deleting_what_a_loader_never_loaded_stores_no_record(provider, source, delete):
    async with opened(provider, state := declared(source)) as root:
        await delete(root, root.handle(state, NAME))
        assert (await root.capture()).position == 0
        assert PREFIX.encode() not in await exported(provider)


async def test_a_prefix_that_was_invalidated_is_not_kept(provider, source):
    async with opened(provider, state := declared(source)) as root:
        await root.handle(state, f"{NAME}/phone").set("here")
        await root.invalidate(state, f"{NAME}/")
        await root.handle(state, f"{NAME}/phone").delete()
        await root.prune()
        assert NAME.encode() not in await exported(provider)


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("how", ["removed", "invalidated again"])
async def test_a_write_that_has_expired_still_wins(storage, mock_clock, source, repeatable, how):
    state = declared(source, repeatable, expire_after=1)
    async with two_roots(storage, state) as (root, other):
        theirs = other.handle(state, NAME)
        async with loading(source, root.handle(state, NAME)):
            await theirs.set("newer")
            mock_clock.jump(1)
            if how == "removed":
                await other.prune()
            else:
                await theirs.invalidate()
    assert "load 1" not in await values(storage.provider())


@pytest.mark.parametrize("repeatable", [False, True])
async def test_an_invalidation_that_has_expired_still_counts(
    storage, mock_clock, source, repeatable
):
    state = declared(source, repeatable, expire_after=1)
    async with two_roots(storage, state) as (root, other):
        async with loading(source, root.handle(state, NAME)):
            await other.handle(state, NAME).invalidate()
            mock_clock.jump(1)
            await other.prune()
        history = [(s.status, s.value) for s in await root.handle(state, NAME).history()]
    assert (sa.Status.READY, "load 1") not in history
    assert ((sa.Status.INVALIDATED, "load 1") in history) != repeatable


@pytest.mark.parametrize("repeatable", [False, True])
async def test_others_that_come_and_expire_do_not_cost_a_long_load(
    shared, mock_clock, source, repeatable
):
    state = declared(source, repeatable, expire_after=0.1)
    async with two_roots(shared, state) as (root, other):
        async with loading(source, root.handle(state, NAME)) as call:
            await other.handle(state, "other").set("brief")
            while not query(shared, "SELECT 1 FROM statesman_records WHERE operation = 8"):
                mock_clock.jump(0.1)
                await wait_all_tasks_blocked(0.005)
            mock_clock.jump(1)
            await wait_all_tasks_blocked(0.02)
            if not repeatable:  # the other kind would run once more after this
                await other.prune()
        assert (call.result.value, source.loads) == ("load 1", 1)

"""Deletion and expiry beside waiting work, group writes, wrong clocks and lost answers."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._ledger import queue
from statesman_actors._runtime import clock
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, account, add, note, opened
from tests.living.test_deletion import NAME, assert_sound, each_way, exported
from tests.runtime.sources import Source, begin

LIFE = 60
login = sa.State("login", int, partitioned=True, reducers={Add: add}, expire_after=LIFE)


@pytest.fixture
def unhurried(monkeypatch):
    """Nothing is deleted or removed in the background."""
    monkeypatch.setattr("statesman_actors._runtime.upkeep.pruner._DELAY", 10**6)


async def test_a_prefix_drops_the_messages_of_partitions_that_have_no_rows(
    provider, mock_clock, monkeypatch
):
    monkeypatch.setattr(queue, "_PAGE", 2)
    async with opened(provider, account) as root:
        for name in [*(f"{NAME}/{n}" for n in range(5)), "stays"]:
            await root.handle(account, name).send(Add(1), after=5)
        await root.handle(account, f"{NAME}/parked").send(Add(-1))
        await root.handle(account, f"{NAME}/stored").set(1)
        await settle(root)
        assert await root.delete(account, partition_prefix=NAME) == 1
        await root.prune()
        assert NAME.encode() not in await exported(provider)
        mock_clock.jump(10)
        await settle(root)
        assert await root.partitions(account) == ["stays"]


@pytest.mark.parametrize("how", ["invalidate", "revert"])
async def test_a_group_write_brings_no_expired_partition_back(provider, mock_clock, unhurried, how):
    source = Source()
    source.error = OSError()
    state = source.state(partitioned=True, expire_after=LIFE)
    async with opened(provider, state) as root:
        await root.handle(state, "a").refresh()
        mock_clock.jump(LIFE)
        await (root.invalidate(state) if how == "invalidate" else root.revert(state, to=0))
        assert await root.partitions(state) == []


async def test_expiry_goes_by_each_writers_clock(provider, mock_clock, monkeypatch):
    """A clock that was ahead holds no other value up, and its own value stays for its time."""
    true_time, ahead = clock.wall_clock(), 10 * LIFE
    monkeypatch.setattr(clock, "wall_clock", lambda: lambda: true_time() + ahead * 10**6)
    async with opened(provider, login) as root:
        await root.handle(login, "ahead").set(1)
        ahead = 0
        await root.handle(login, "right").set(1)
        mock_clock.jump(LIFE)
        await root.prune()
        assert await root.partitions(login) == ["ahead"]
        assert (await sa.verify(provider)).partitions == 1
        mock_clock.jump(10 * LIFE)
        await root.prune()
        assert (await sa.verify(provider)).partitions == 0


@pytest.mark.parametrize("gone", ["expired", "another is removed"])
@pytest.mark.parametrize("invalidations", [1, 2])
async def test_an_invalidation_of_what_is_gone_costs_no_unrepeatable_load(
    provider, mock_clock, gone, invalidations
):
    source = Source()
    state = source.state(partitioned=True, sensitive=True, expire_after=1)
    async with opened(provider, state) as root, trio.open_nursery() as nursery:
        handle = root.handle(state, "a")
        await root.handle(state, "a" if gone == "expired" else "other").set("old")
        await loading(nursery, source, handle)
        mock_clock.jump(1)
        await root.prune()
        for _ in range(invalidations):
            await handle.invalidate()
        await source.finish()
    assert source.contexts[-1].previous.value == "load 1"


@each_way
async def test_an_invalidation_does_not_hide_a_deletion_from_a_load(shared, mock_clock, delete):
    source = Source()
    state = source.state(partitioned=True, sensitive=True)
    async with (
        opened(shared.provider(), state) as root,
        opened(shared.provider(), state) as other,
        trio.open_nursery() as nursery,
    ):
        await (handle := other.handle(state, "a")).set("old")
        await loading(nursery, source, root.handle(state, "a"))
        await delete(other, handle)
        await handle.invalidate()
        await source.finish()
    assert not source.contexts[-1].previous.has_value


async def loading(nursery, source, handle):
    """Hold one load. Later ones go through."""
    source.holding = True
    await begin(nursery, handle.refresh)
    while not source.held:
        await wait_all_tasks_blocked(0.001)
    source.holding = False


async def test_one_of_many_watchers_hears_of_a_deletion_that_is_already_removed(
    shared, mock_clock, monkeypatch
):
    monkeypatch.setattr("statesman_actors._runtime.changes.tail._FEW", 0)
    async with opened(shared.provider(), note) as root, opened(shared.provider(), note) as other:
        await other.handle(note, "a").set("here")
        handles = [root.handle(note, name) for name in "abc"]
        async with handles[0].watch() as watch, handles[1].watch(), handles[2].watch():
            await anext(watch)
            await settle(root)
            await other.handle(note, "a").delete()
            await other.prune()
            await settle(root)
            assert not handles[0].cached.has_value
            assert (await anext(watch)).operation is sa.Operation.DELETED


async def test_a_deletion_whose_outcome_is_unknown_is_removed_too(autojump_clock):
    faulty = FaultyProvider(sa.MemoryProvider())
    async with opened(faulty, note) as root:
        await root.handle(note, NAME).set("here")
        faulty.lose_answer()
        faulty.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError):
            await root.handle(note, NAME).delete()
        faulty.heal()
        await trio.sleep(10)
        assert NAME.encode() not in await exported(faulty)
        await assert_sound(faulty)


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("how", ["invalidate", "delete and set"])
async def test_an_expiry_does_not_hide_from_a_load_what_came_before_it(
    shared, mock_clock, unhurried, how, removed
):
    source = Source()
    state = source.state(partitioned=True, expire_after=1)
    async with (
        opened(shared.provider(), state) as root,
        opened(shared.provider(), state) as other,
        trio.open_nursery() as nursery,
    ):
        handle = other.handle(state, "a")
        if how == "invalidate":
            await handle.set("old")
            mock_clock.jump(0.5)
        await loading(nursery, source, root.handle(state, "a"))
        if how == "invalidate":
            await handle.invalidate()
        else:
            for _ in range(2):
                await handle.set("old")
                await handle.delete()
            await handle.set("new")
            await other.prune()
        mock_clock.jump(0.5 if how == "invalidate" else 1)
        await (other.prune() if removed else settle(other))
        await source.finish()
    assert source.loads == 2

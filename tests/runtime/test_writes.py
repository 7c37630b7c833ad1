"""What a write commits and returns, and what happens to writes that share a commit."""

import time
from datetime import UTC

import pytest
import trio

import statesman_actors as sa
from tests.runtime.writers import (
    WRITES,
    Add,
    Call,
    Overdraft,
    client,
    counter,
    open_app,
    quota,
    start,
    stored,
)

every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


def facts(snapshot):
    names = [
        "status",
        "revision",
        "position",
        "operation",
        "path",
        "partition",
        "committed_at",
        "metadata",
    ]
    return [snapshot.has_value and snapshot.value, *(getattr(snapshot, name) for name in names)]


@pytest.mark.parametrize(
    ("name", "value", "status", "operation"),
    [
        ("set", 7, sa.Status.READY, sa.Operation.SET),
        ("update", 4, sa.Status.READY, sa.Operation.UPDATED),
        ("dispatch", 4, sa.Status.READY, sa.Operation.UPDATED),
        ("invalidate", 3, sa.Status.INVALIDATED, sa.Operation.INVALIDATED),
        ("clear", 0, sa.Status.CLEARED, sa.Operation.CLEARED),
    ],
)
async def test_a_write_returns_the_snapshot_that_another_client_then_reads(
    storage, mock_clock, name, value, status, operation
):
    async with open_app(client(storage)) as root, open_app(client(storage)) as other:
        handle = root.handle(counter, "a")
        await handle.set(3)
        mock_clock.jump(5)
        written = await WRITES[name](handle, metadata={"by": "ada"})
        expected = [value, status, 2, 2, operation, "counter", "a", root.now(), {"by": "ada"}]
        assert facts(written) == facts(handle.cached) == expected
        assert facts(await other.handle(counter, "a").get()) == expected
        assert written.committed_at.tzinfo is UTC


async def test_refresh_returns_the_snapshot_that_it_committed(provider):
    async with open_app(provider) as root:
        handle = root.handle(quota, "a")
        written = await handle.refresh(metadata={"by": "ada"})
        assert (written.operation, written.metadata) == (sa.Operation.REFRESHED, {"by": "ada"})
        assert [facts(snapshot) for snapshot in await handle.history()] == [facts(written)]


async def test_metadata_belongs_to_one_record_and_is_copied(provider):
    async with open_app(provider) as root:
        handle, metadata = root.handle(counter, "a"), {"by": "ada"}
        first = await handle.set(1, metadata=metadata)
        metadata["by"] = "someone else"
        assert first.metadata == {"by": "ada"}
        assert not (await handle.invalidate()).metadata


@every_write
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"metadata": {"n": 1}}, TypeError),
        ({"metadata": [("a", "b")]}, TypeError),
        ({"metadata": {"a": "\ud800"}}, ValueError),
        ({"expected_revision": -1}, ValueError),
        ({"expected_revision": "0"}, TypeError),
        ({"expected_revision": False}, TypeError),
    ],
)
async def test_a_wrong_option_is_refused_and_writes_nothing(write, options, error):
    async with open_app(sa.MemoryProvider()) as root:
        with pytest.raises(error, match=next(iter(options))):
            await write(root.handle(counter, "a"), **options)
        assert await root.handle(counter, "a").history() == []


async def test_revisions_count_per_address_and_positions_per_storage(provider):
    async with open_app(provider) as root, open_app(provider, "other") as other:
        places = [(root, counter, "a"), (root, counter, "A"), (root, quota, "a")]
        handles = [owner.handle(s, p) for owner, s, p in [*places, (other, counter, "a")]]
        written = [await handle.set(1) for handle in handles * 3]
    assert [snapshot.revision for snapshot in written] == [1] * 4 + [2] * 4 + [3] * 4
    assert [snapshot.position for snapshot in written] == list(range(1, 13))


async def test_a_revision_is_not_reused_after_a_clear_an_eviction_or_a_restart(storage):
    async with open_app(storage.provider(), max_active=1) as root:
        await root.handle(counter, "a").set(5)
        await root.handle(counter, "a").clear()
        await root.handle(counter, "b").set(1)
        again = await root.handle(counter, "a").dispatch(Add())
        assert (again.revision, again.value) == (3, 1)
    async with open_app(storage.provider()) as root:
        again = await root.handle(counter, "a").clear()
        assert (again.revision, again.position) == (4, 5)


def test_commit_times_do_not_decrease_when_the_clock_is_set_back(storage):
    async def write(partition, jump):
        async with open_app(storage.provider()) as root:
            trio.lowlevel.current_clock().jump(jump)
            return await root.handle(counter, partition).set(1)

    early = trio.run(write, "a", 86_400, clock=trio.testing.MockClock())
    late = trio.run(write, "b", 0, clock=trio.testing.MockClock())
    assert early.committed_at.timestamp() > time.time() + 80_000
    assert (late.position, late.committed_at) == (2, early.committed_at)


async def test_concurrent_local_writers_share_commits_and_never_conflict(provider):
    runs, written = [], []

    async def increment(partition):
        for _ in range(3):
            handle = root.handle(counter, partition)
            written.append(await handle.update(lambda total: runs.append(1) or total + 1))

    async with open_app(provider) as root:
        async with trio.open_nursery() as nursery:
            for partition in "abcd" * 50:
                nursery.start_soon(increment, partition)
        statistics = root.statistics()
    assert (len(runs), statistics.commits, statistics.conflicts) == (600, 600, 0)
    assert statistics.batches <= 30
    written.sort(key=lambda snapshot: snapshot.position)
    assert [snapshot.position for snapshot in written] == list(range(1, 601))
    times = [snapshot.committed_at for snapshot in written]
    assert times == sorted(times)
    for partition in "abcd":
        own = [(s.revision, s.value) for s in written if s.partition == partition]
        assert own == [(n, n) for n in range(1, 151)]


async def test_nobody_sees_a_write_before_it_is_stored(storage, nursery, mock_clock):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        pause = faulty.pause("write")
        call = await start(nursery, handle.set, 9)
        assert (call.outcome, handle.cached.value, (await handle.get()).value) == ("waiting", 0, 0)
        pause.resume()
        assert (await call.end()).value == handle.cached.value == 9


async def test_a_refusal_in_a_chain_fails_no_other_write(storage, nursery, mock_clock):
    async with open_app(faulty := client(storage)) as root:
        handle = root.handle(counter, "a")
        pause = faulty.pause("write")
        calls = [await start(nursery, handle.dispatch, Add(n)) for n in (1, 2, -9, -3, 5)]
        pause.resume()
        outcomes = [await call.end() for call in calls]
    refusal = outcomes.pop(2)
    assert (type(refusal), refusal.args) == (Overdraft, (3,))
    assert [snapshot.value for snapshot in outcomes] == await stored(storage) == [1, 3, 0, 5]


@pytest.mark.parametrize(
    "error",
    [
        KeyError("mine"),
        trio.ClosedResourceError(),
        ExceptionGroup("many", [OSError()]),
        SystemExit(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("source", ["reducer", "validate on set", "validate on update"])
async def test_an_exception_of_the_users_reaches_its_caller_unchanged(provider, source, error):
    def refuse(value):
        if value == 1:
            raise error

    state = sa.State("checked", int, initial=0, validate=refuse)
    async with sa.open_root("app", [state], provider) as root:
        handle = root.handle(state)
        with pytest.raises(type(error)) as caught:
            if source == "validate on set":
                await handle.set(1)
            else:
                await handle.update(lambda _: refuse(1) if source == "reducer" else 1)
        assert caught.value is error
        assert (await handle.set(2)).revision == 1


async def test_an_update_needs_a_value_to_start_from(provider):
    state = sa.State("bare", int)
    async with sa.open_root("app", [state], provider) as root:
        handle = root.handle(state)
        with pytest.raises(sa.StateUnavailableError, match="app:bare") as absent:
            await handle.update(abs)
        await handle.set(1)
        await handle.clear()
        with pytest.raises(sa.StateUnavailableError) as cleared:
            await handle.update(abs)
        assert absent.value.snapshot.status is sa.Status.ABSENT
        assert cleared.value.snapshot.status is sa.Status.CLEARED
        assert len(await handle.history()) == 2


async def test_an_update_of_a_loaded_value_never_makes_it_fresher(provider, mock_clock):
    async def load(context):
        return 100

    state = sa.State("quota", int, loader=load, freshness=sa.Freshness(fresh_for=10))
    async with sa.open_root("app", [state], provider) as root:
        handle = root.handle(state)
        first = await handle.update(lambda left: left - 1)
        mock_clock.jump(9)
        second = await handle.update(lambda left: left - 1)
        mock_clock.jump(2)
        third = await handle.update(lambda left: left - 1)
    assert [first.value, second.value, third.value] == [99, 98, 99]
    assert second.fresh_until == first.fresh_until
    assert (third.fresh_until - first.fresh_until).total_seconds() == 11


async def test_of_many_creators_that_expect_revision_0_exactly_one_wins(storage, nursery):
    async with open_app(client(storage)) as one, open_app(client(storage)) as two:
        create = lambda root, n: root.handle(counter, "a").set(n, expected_revision=0)  # noqa: E731
        calls = [Call(nursery, create, root, n) for n, root in enumerate([one, two] * 10)]
        outcomes = [await call.end() for call in calls]
    (winner,) = [outcome for outcome in outcomes if isinstance(outcome, sa.Snapshot)]
    losers = [outcome for outcome in outcomes if outcome is not winner]
    assert {(e.expected_revision, e.actual_revision) for e in losers} == {(0, 1)}
    assert await stored(storage) == [winner.value]


@pytest.mark.parametrize(
    ("state", "write"),
    [
        *(pytest.param(counter, write, id=name) for name, write in WRITES.items()),
        pytest.param(counter, sa.Handle.erase, id="erase"),
        pytest.param(quota, sa.Handle.refresh, id="refresh"),
    ],
)
async def test_expected_revision_is_checked_against_the_true_head(storage, state, write):
    async def refused(expected, actual):
        with pytest.raises(sa.ConcurrencyError, match=rf"app:{state.path}\['a'\]") as caught:
            await write(handle, expected_revision=expected)
        assert (caught.value.expected_revision, caught.value.actual_revision) == (expected, actual)

    async with open_app(client(storage)) as root, open_app(client(storage)) as other:
        handle, theirs = root.handle(state, "a"), other.handle(state, "a")
        await refused(1, 0)
        assert (await write(handle, expected_revision=0)).revision == 1
        await refused(0, 1)
        await theirs.clear()
        await refused(1, 2)  # right for the local head alone
        await theirs.clear()
        assert (await write(handle, expected_revision=3)).revision == 4  # wrong for that alone
        await refused(0, 4)
        assert len(await handle.history()) == 4


async def test_a_mismatch_on_a_state_with_a_loader_loads_nothing(provider):
    async with open_app(provider) as root:
        with pytest.raises(sa.ConcurrencyError):
            await root.handle(quota, "a").dispatch(Add(), expected_revision=5)
        assert (root.statistics().loads, root.statistics().commits) == (0, 0)

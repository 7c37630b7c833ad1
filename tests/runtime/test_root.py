"""The root: its arguments, its neighbours on a provider, its context, clock and statistics."""

import contextvars
from datetime import UTC, datetime, timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from tests.runtime.writers import (
    STATES,
    Add,
    Call,
    Overdraft,
    client,
    counter,
    hung,
    open_app,
    quota,
    start,
    task_names,
)


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("idle_timeout", 0, ValueError),
        ("idle_timeout", float("nan"), ValueError),
        ("max_active", 0, ValueError),
        ("max_active", 1.5, TypeError),
        ("mailbox_size", 0, ValueError),
        ("mailbox_size", None, TypeError),
    ],
)
async def test_a_wrong_option_is_refused_before_any_io(tmp_path, option, value, error):
    with pytest.raises(error, match=option):
        async with open_app(sa.SQLiteProvider(tmp_path / "ledger.db"), **{option: value}):
            pass
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("idle_timeout", [timedelta(seconds=5), float("inf")])
async def test_the_idle_timeout_is_any_duration(autojump_clock, idle_timeout):
    async with open_app(sa.MemoryProvider(), idle_timeout=idle_timeout) as root:
        await root.handle(counter, "a").set(1)
        await trio.sleep(6)
        assert root.statistics().active_partitions == (idle_timeout == float("inf"))


async def test_a_root_hands_out_only_its_own_states():
    async with sa.open_root("app", [counter], sa.MemoryProvider()) as root:
        with pytest.raises(ValueError, match=r"quota is not.*root 'app'"):
            root.handle(quota, "a")
        with pytest.raises(ValueError, match="counter"):
            root.handle(sa.State("counter", str, partitioned=True), "a")


async def test_roots_on_one_provider_share_positions_and_nothing_else(provider):
    async with open_app(provider, "one") as one, sa.open_root("two", [counter], provider) as two:
        first = await one.handle(counter, "a").set(1)
        second = await two.handle(counter, "a").dispatch(Add(5))
        assert [(s.value, s.revision, s.position) for s in (first, second)] == [
            (1, 1, 1),
            (5, 1, 2),
        ]
        assert (await one.handle(counter, "a").get()).value == 1
        assert one.handle(counter, "a") != two.handle(counter, "a")
        assert one.manifest.fingerprint != two.manifest.fingerprint
        assert one.statistics().commits == two.statistics().commits == 1


async def test_roots_on_one_provider_write_at_the_same_time(provider, nursery):
    async with open_app(provider, "one") as one, open_app(provider, "two") as two:
        calls = [Call(nursery, r.handle(counter, "a").dispatch, Add()) for r in [one, two] * 50]
        written = [await call.end() for call in calls]
    assert sorted(snapshot.position for snapshot in written) == list(range(1, 101))
    assert sorted(snapshot.value for snapshot in written) == sorted([*range(1, 51)] * 2)


async def test_a_provider_opens_with_the_first_root_and_closes_with_the_last(storage, nursery):
    async def hold(name, task_status):
        async with open_app(faulty, name):
            task_status.started()
            await leave.wait()
        left.set()

    async def close():
        closes.append(1)
        await faulty.inner.close()

    faulty, closes, leave, left = client(storage), [], trio.Event(), trio.Event()
    faulty.close = close
    await nursery.start(hold, "first")
    faulty.fail("open")
    async with open_app(faulty) as root:
        leave.set()
        await left.wait()
        await root.handle(counter, "a").set(1)
        assert closes == []
    assert closes == [1]
    faulty.heal()
    async with open_app(faulty) as root:
        assert (await root.handle(counter, "a").dispatch(Add())).value == 2


async def test_roots_that_come_and_go_at_once_never_see_a_closed_provider(provider):
    async def visit(name):
        for turn in range(1, 6):
            async with open_app(provider, name) as root:
                assert (await root.handle(counter, "a").dispatch(Add())).value == turn

    async with trio.open_nursery() as nursery:
        for name in "abc":
            nursery.start_soon(visit, name)


async def test_a_name_is_open_once_per_provider_object(provider):
    async with open_app(provider) as root:
        for _ in range(2):
            with pytest.raises(sa.DeclarationError, match="'app' is already open"):
                async with open_app(provider):
                    pass
        assert (await root.handle(counter, "a").set(1)).revision == 1


@pytest.mark.parametrize("error", [OSError("down"), SystemExit(3), trio.ClosedResourceError()])
async def test_a_failure_in_one_partition_takes_down_nothing_else(provider, error):
    async def load(context):
        raise error

    broken = sa.State("broken", int, loader=load)
    async with sa.open_root("app", [broken, counter], provider) as root:
        assert (await root.handle(broken).get()).error.type == type(error).__name__
        with pytest.raises(Overdraft):
            await root.handle(counter, "a").dispatch(Add(-1))
        for handle in (root.handle(counter, "a"), root.handle(counter, "b")):
            assert (await handle.dispatch(Add())).value == 1


async def test_loaders_and_reducers_run_in_the_context_of_whoever_opened_the_root(provider):
    async def load(context):
        seen.append(who.get())
        who.set("a loader")
        return 0

    def reduce(value):
        seen.append(who.get())
        return value

    who, seen = contextvars.ContextVar("who"), []
    state = sa.State("loaded", int, partitioned=True, loader=load)
    who.set("the opener")
    async with sa.open_root("app", [state], provider) as root:
        who.set("a request")
        await root.handle(state, "a").update(reduce)
        await root.handle(state, "a").refresh()
        await root.handle(state, "b").get()
        await root.transact([root.handle(state, "a")], reduce)
        assert who.get() == "a request"
    assert seen == ["the opener"] * 5


async def test_now_is_the_wall_clock(provider):
    async with open_app(provider) as root:
        before = datetime.now(UTC) - timedelta(microseconds=1)
        written = await root.handle(counter, "a").set(1)
        assert before <= written.committed_at <= root.now() <= datetime.now(UTC)


async def test_now_follows_a_mock_clock_so_age_survives_a_restart(storage, autojump_clock):
    state = sa.State("aging", int, freshness=sa.Freshness(fresh_for=60))
    async with sa.open_root("app", [state], storage.provider()) as root:
        began = (await root.handle(state).set(1)).committed_at
    for elapsed, status in [(40, sa.Status.READY), (80, sa.Status.STALE)]:
        await trio.sleep(40)
        async with sa.open_root("app", [state], storage.provider()) as root:
            assert root.now() - began == timedelta(seconds=elapsed)
            assert (await root.handle(state).get()).status is status


async def test_statistics_count_what_happened(storage, nursery, autojump_clock):
    def statistics(*names):
        return [getattr(root.statistics(), name) for name in names]

    async with open_app(faulty := client(storage), idle_timeout=100) as root:
        untouched = root.statistics()
        await root.handle(quota, "a").dispatch(Add())
        assert statistics("commits", "batches", "loads", "activations") == [2, 2, 1, 1]
        pause = faulty.pause("write")
        for _ in range(3):
            await start(nursery, root.handle(counter, "a").dispatch, Add())
        reader = await start(nursery, root.handle(hung, "a").get)
        assert statistics("active_partitions", "pending_writes", "loads_in_flight") == [3, 3, 1]
        pause.resume()
        await reader.end()
        await trio.sleep(101)
        assert statistics("active_partitions", "pending_writes", "loads_in_flight") == [0, 0, 0]
        assert statistics("commits", "loads", "faults", "evictions") == [6, 2, 1, 3]
    assert set(attrs.astuple(untouched)) == {0}


@pytest.mark.parametrize("call", ["open", "read", "write"])
@pytest.mark.parametrize("trouble", ["fails", "is cancelled"])
@pytest.mark.trio_only
async def test_an_opening_that_goes_wrong_leaves_the_provider_usable(
    storage, autojump_clock, call, trouble
):
    faulty, before = client(storage), task_names()
    if trouble == "fails":
        faulty.fail(call)
    else:
        faulty.pause(call)
    with pytest.raises((sa.ProviderError, trio.TooSlowError)), trio.fail_after(1):
        async with sa.open_root("app", STATES, faulty):
            pytest.fail("it opened")
    assert task_names() == before
    async with open_app(faulty) as root:
        assert (await root.handle(counter, "a").set(1)).revision == 1

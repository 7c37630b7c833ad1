"""A failing loader: what is stored, what callers get, and when it is tried again."""

import itertools
import logging

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.runtime.sources import TICK, Source, begin, opened, seen, stored


def failing(error=None):
    source = Source()
    source.error = error or OSError("down")
    return source


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


async def test_a_fault_is_a_record_that_keeps_the_last_known_value(storage):
    state = failing().state()
    async with opened(state, storage.provider()) as (_, handle):
        await handle.set("old")
        returned = await handle.refresh()
    async with opened(state, storage.provider()) as (_, handle):
        (reread,) = await handle.history(1)
    for fault in (returned, reread):
        assert seen(fault) == ("FAULTED", "old")
        assert (fault.revision, fault.operation) == (2, sa.Operation.FAULTED)
        assert (fault.error.type, fault.error.message) == ("OSError", "down")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("é" * 5000), "é" * 1000),
        (ValueError('nul\0 "quoted"\n'), 'nul\0 "quoted"\n'),
        (ValueError("lone \ud800"), "lone ?"),
        (Unprintable(), "(its message cannot be read)"),
        (trio.ClosedResourceError("the client"), "the client"),
        (StopAsyncIteration(), ""),
        (sa.ConcurrencyError("elsewhere"), "elsewhere"),
        (ExceptionGroup("two", [OSError(), OSError()]), "two (2 sub-exceptions)"),
    ],
    ids=["long", "NUL", "surrogate", "unprintable", "closed", "empty", "ours", "group"],
)
async def test_any_exception_becomes_a_fault_with_a_bounded_message(
    provider, error, message, caplog
):
    caplog.set_level("ERROR", "statesman_actors")  # pytest-xdist cannot report a lone surrogate
    async with opened(failing(error).state(), provider) as (_, handle):
        for fault in (await handle.get(), *await handle.history()):
            assert (fault.error.type, fault.error.message) == (type(error).__name__, message)


async def test_a_loaded_value_that_is_refused_is_a_fault(provider):
    def positive(value):
        if value < 0:
            raise ArithmeticError("negative")

    async def load(context):
        return {"mistyped": "one", "invalid": -1}[context.partition]

    state = sa.State("value", int, partitioned=True, loader=load, validate=positive)
    async with sa.open_root("app", [state], provider) as root:
        faults = [await root.handle(state, name).get() for name in ("mistyped", "invalid")]
    assert [(fault.has_value, fault.error.type) for fault in faults] == [
        (False, "InvalidValueError"),
        (False, "ArithmeticError"),
    ]


async def test_a_loader_that_is_not_async_faults_with_that_reason(provider):
    async with opened(sa.State("value", int, loader=lambda _: 1), provider) as (_, handle):
        assert "async" in (await handle.get()).error.message


async def test_an_outage_appends_one_record_and_recovery_another(provider):
    source = failing()
    async with opened(source.state(), provider) as (_, handle):
        await handle.set("old")
        for attempt in range(10):
            source.error = OSError(f"attempt {attempt}")
            assert (await handle.refresh()).revision == 2
        source.error = None
        recovered = await handle.get(sa.Read.FRESH)
        assert recovered.error is None
        assert await stored(handle) == [
            ("SET", "old"),
            ("FAULTED", "old"),
            ("REFRESHED", "load 11"),
        ]


async def test_each_waiter_gets_its_own_exception_caused_by_the_loaders(
    provider, nursery, autojump_clock
):
    source = Source()
    source.holding = True
    async with opened(source.state(), provider) as (_, handle):
        for message in ("first", "second"):
            calls = [await begin(nursery, handle.get, sa.Read.FRESH) for _ in range(3)]
            source.error = OSError(message)
            await source.finish()
            assert len({id(call.error) for call in calls}) == 3
            for call in calls:
                assert isinstance(call.error, sa.StateUnavailableError)
                assert call.error.__cause__ is source.error
                assert call.error.snapshot.status is sa.Status.FAULTED


async def test_the_missing_value_of_a_fault_names_status_and_cause(provider):
    source = failing()
    async with opened(source.state(), provider) as (_, handle):
        snapshot = await handle.get()
    with pytest.raises(sa.StateUnavailableError, match=r"FAULTED.*OSError: down") as caught:
        _ = snapshot.value
    assert caught.value.__cause__ is source.error


async def test_a_fault_is_logged_even_if_nobody_waits(provider, autojump_clock, caplog):
    source = failing()
    state = source.state(freshness=sa.Freshness(fresh_for=1, stale_while_revalidate=10))
    async with opened(state, provider) as (root, handle):
        await handle.set("old")
        await trio.sleep(2)
        assert seen(await handle.get()) == ("STALE", "old")
        await settle(root)
    (record,) = [record for record in caplog.records if record.name == "statesman_actors"]
    assert record.levelno >= logging.WARNING
    assert all(part in record.getMessage() for part in ("app:source/value", "OSError", "down"))
    assert record.exc_info[1] is source.error


async def gaps_between_loads(source, handle, count):
    """Read ten times a second until the source has been asked `count` more times."""
    times, first = [], source.loads
    while len(times) < count:
        await handle.get()
        if source.loads > first + len(times):
            times.append(trio.current_time())
        await trio.sleep(0.1)
    return [later - earlier for earlier, later in itertools.pairwise(times)]


@pytest.mark.parametrize("recovery", ["refresh", "set"])
async def test_the_backoff_doubles_up_to_its_cap_until_there_is_a_new_value(
    provider, autojump_clock, recovery
):
    source = failing()
    state = source.state(refresh=sa.Refresh(backoff=2, max_backoff=10))
    async with opened(state, provider) as (_, handle):
        gaps = await gaps_between_loads(source, handle, 6)
        source.error = None
        await (handle.refresh() if recovery == "refresh" else handle.set("written"))
        source.error = OSError("down again")
        await handle.invalidate()
        gaps += await gaps_between_loads(source, handle, 2)
    for gap, nominal in zip(gaps, [2, 4, 8, 10, 10, 2], strict=True):
        assert 0.75 * nominal - TICK <= gap <= nominal + 0.1 + TICK


async def test_partitions_that_fail_together_do_not_retry_together(provider, autojump_clock):
    source = failing()
    state = source.state(partitioned=True, refresh=sa.Refresh(backoff=8))
    names = [str(number) for number in range(50)]
    async with sa.open_root("app", [state], provider) as root:
        await root.get_many(state, names)
        await trio.sleep(7)
        await root.get_many(state, names)
    assert 50 < source.loads < 100


async def test_a_restart_does_not_forget_the_backoff(storage, autojump_clock):
    source = failing()
    for pause, loads in ((0, 1), (0.5, 1), (0.5, 2)):
        await trio.sleep(pause)
        async with opened(source.state(), storage.provider()) as (_, handle):
            assert (await handle.get()).status is sa.Status.FAULTED
        assert source.loads == loads


async def test_a_held_handle_keeps_the_backoff_through_eviction(provider, autojump_clock):
    source = failing()
    state = source.state(partitioned=True, refresh=sa.Refresh(backoff=10))
    async with sa.open_root("app", [state], provider, max_active=1) as root:
        held = root.handle(state, "a")
        await held.get()
        await trio.sleep(10)
        await held.get()
        await root.handle(state, "b").set("b")
        await held.get()
    assert source.loads == 2


async def test_a_failure_does_not_extend_the_last_known_value(provider, autojump_clock):
    state = failing().state(freshness=sa.Freshness(fresh_for=10, keep_last_known_for=20))
    async with opened(state, provider) as (_, handle):
        await handle.set("old")
        await trio.sleep(30)
        assert (await handle.get(sa.Read.FRESH, allow_last_known_on_fault=True)).value == "old"
        await trio.sleep(TICK)
        with pytest.raises(sa.StateUnavailableError) as caught:
            await handle.get(sa.Read.FRESH, allow_last_known_on_fault=True)
    assert not caught.value.snapshot.has_value
    assert "allow_last_known_on_fault" not in str(caught.value), "it was passed already"


@pytest.mark.parametrize("verb", ["get", "refresh"])
@pytest.mark.parametrize("call", ["read", "write"])
async def test_storage_trouble_during_a_load_is_no_fault(provider, call, verb):
    faulty = FaultyProvider(provider)
    async with opened(Source().state(), faulty) as (root, handle):
        faulty.fail(call)
        with pytest.raises(sa.ProviderError):
            await getattr(handle, verb)()
        assert (await handle.get()).status is sa.Status.READY
        assert (handle.cached.revision, root.statistics().faults) == (1, 0)


async def test_storage_trouble_that_a_loader_meets_is_no_fault(provider):
    faulty, inner = FaultyProvider(provider), sa.State("inner", int, initial=1)

    async def load(context):
        faulty.fail("read")
        return (await context.root.handle(inner).get()).value

    outer = sa.State("outer", int, loader=load)
    async with sa.open_root("app", [inner, outer], faulty) as root:
        with pytest.raises(sa.ProviderError):
            await root.handle(outer).get()
        assert await root.handle(outer).history() == []


async def test_a_loader_that_meets_an_undecodable_record_faults_and_recovers(storage):
    async with opened(sa.State("inner", int), storage.provider()) as (_, handle):
        await handle.set(1)

    async def load(context):
        return (await context.root.handle(inner).get()).value

    inner, outer = sa.State("inner", str), sa.State("outer", str, loader=load)
    async with sa.open_root("app", [inner, outer], storage.provider()) as root:
        handle = root.handle(outer)
        await handle.set("old")
        await handle.invalidate()
        fault = await handle.get(allow_last_known_on_fault=True)
        assert (*seen(fault), fault.error.type) == ("FAULTED", "old", "SchemaError")
        await root.handle(inner).set("new")
        assert (await handle.get(sa.Read.FRESH)).value == "new"

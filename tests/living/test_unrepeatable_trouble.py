"""Loads that cannot be repeated, through outages, timeouts and closing."""

import contextlib
import threading

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Source, account, opened
from tests.living.machines import client, until
from tests.living.tokens import (
    LEASE,
    Issuer,
    loading,
    start,
    stored,
)
from tests.living.tokens import rival as rival


@pytest.mark.parametrize("calls", [["write"], ["read", "write"]], ids=["writes", "everything"])
async def test_the_value_outlasts_an_outage_longer_than_the_lease(
    storage, autojump_clock, nursery, calls
):
    issuer, providers = Issuer(), [FaultyProvider(client(storage)) for _ in range(2)]
    state = issuer.state()

    async def keep_reading(handle):
        while True:
            with contextlib.suppress(sa.ProviderError):
                return await handle.get(sa.Read.FRESH)
            await trio.sleep(0.1)

    async with (
        loading(providers[0], issuer, state, first=True) as (_, ada),
        opened(providers[1], state) as other,
    ):
        waiter = start(nursery, ada.get)
        read = start(nursery, keep_reading, other.handle(state, "ada"))
        await trio.sleep(0.1)
        for provider in providers:
            for call in calls:
                provider.fail(call, times=None)
        issuer.gate.set()
        await trio.sleep(2 * LEASE + 1)
        assert isinstance(waiter.error, sa.ProviderError)
        for provider in providers:
            provider.heal()
        await until(lambda: read.done)
    assert (read.result.value, issuer.spent) == (100, [0])


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("look_up", ["works", "fails"])
async def test_the_value_is_stored_once_after_a_lost_answer(
    storage, autojump_clock, caplog, committed, look_up
):
    issuer, provider = Issuer(), FaultyProvider(client(storage))
    async with loading(provider, issuer, issuer.state()) as (root, ada):
        provider.lose_answer(committed=committed)
        if look_up == "fails":
            provider.fail("write", times=None)
        issuer.gate.set()
        await trio.sleep(12)
        provider.heal()
        await settle(root)
        head = await ada.get(sa.Read.FRESH)
        with trio.fail_after(1):
            await ada.update(lambda n: n + 1)
    assert (head.value, head.revision, issuer.spent) == (200, 2, [100])
    assert "ERROR" not in [record.levelname for record in caplog.records]


async def test_a_loader_in_a_thread_that_returns_after_its_timeout_is_stored(storage):
    answered, calls = threading.Event(), []

    async def rotate(load):
        calls.append(load)
        return await trio.to_thread.run_sync(lambda: answered.wait(60) and 200)

    refresh = sa.Refresh(timeout=0.1)
    state = sa.State("login", int, partitioned=True, loader=rotate, sensitive=True, refresh=refresh)
    async with opened(storage.provider(), state) as root:
        try:
            for _ in range(2):
                fault = await root.handle(state, "ada").get(sa.Read.REFRESH_IF_STALE)
                assert fault.error.type == "TooSlowError"
            assert not (await root.health()).ok
        finally:
            answered.set()
        await settle(root)
        assert (await root.health()).ok
    assert (len(calls), await stored(storage)) == (1, ("READY", 200))


async def open_gate(issuer, seconds):
    await trio.sleep(seconds)
    issuer.gate.set()


@pytest.mark.parametrize("how", ["at its end", "by cancellation", "by an error"])
async def test_closing_waits_for_the_load_and_its_commit(storage, autojump_clock, nursery, how):
    issuer, provider = Issuer(), FaultyProvider(storage.provider())
    with contextlib.suppress(KeyError), trio.CancelScope() as scope:
        async with loading(provider, issuer, issuer.state()):
            nursery.start_soon(open_gate, issuer, 1)
            provider.fail("write", times=3)
            if how == "by an error":
                raise KeyError
            if how == "by cancellation":
                scope.cancel()
                await trio.sleep_forever()
    assert await stored(storage) == ("READY", 200)


async def test_closing_starts_no_further_load_for_those_who_wait(storage, autojump_clock, nursery):
    issuer = Issuer()
    state = issuer.state(max_concurrent=2)
    async with loading(storage.provider(), issuer, state) as (root, ada):
        await ada.invalidate()
        reads = [start(nursery, root.handle(state, name).get) for name in ("ada", "bob", "cy")]
        await trio.sleep(0.1)
        nursery.start_soon(open_gate, issuer, 1)
    await until(lambda: all(read.done for read in reads))
    assert sorted(issuer.spent) == [0, 100]
    assert isinstance(reads[0].error, trio.ClosedResourceError)
    assert await stored(storage) == ("INVALIDATED", 200)


async def test_a_root_that_waits_for_anothers_load_closes_at_once(storage, autojump_clock, nursery):
    issuer = Issuer()
    state = issuer.state()
    async with loading(client(storage), issuer, state):
        async with opened(client(storage), state) as other:
            ada = other.handle(state, "ada")
            calls = [start(nursery, ada.update, abs), start(nursery, ada.refresh)]
            await trio.sleep(0.1)
            closing = trio.current_time()
        assert trio.current_time() - closing < 1
        await until(lambda: all(call.done for call in calls))
        assert {type(call.error) for call in calls} == {trio.ClosedResourceError}
        issuer.gate.set()
    assert (issuer.spent, await stored(storage)) == ([100], ("READY", 200))


async def test_a_handler_that_closing_refuses_a_load_has_not_failed(
    provider, autojump_clock, nursery
):
    issuer, errors = Issuer(), []
    state = issuer.state()

    async def handler(change):
        await trio.sleep(0.5)
        await root.handle(state, "bob").get()

    def skip(change, error):
        errors.append(error)
        return "skip"

    async with loading(provider, issuer, state, also=[account]) as (root, _):
        await root.handle(account, "a").set(1)
        nursery.start_soon(lambda: root.consume("mail", handler, on_error=skip))
        await trio.sleep(0.1)
        nursery.start_soon(open_gate, issuer, 1)
    async with opened(provider, account) as root:
        health = await root.health()
    assert (errors, health.ok, health.consumers[0].lag) == ([], True, 2)


async def test_storage_that_is_still_down_at_the_close_is_logged_as_an_error(
    provider, autojump_clock, caplog
):
    issuer, provider = Issuer(), FaultyProvider(provider)
    async with loading(provider, issuer, issuer.state(timeout=3)):
        provider.fail("write", times=None)
        issuer.gate.set()
        closing = trio.current_time()
    assert trio.current_time() - closing == pytest.approx(3)
    (error,) = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "app:login['ada'] cannot be repeated, and its value is lost" in error


async def test_callers_with_short_deadlines_get_past_a_dead_holders_lease(storage, autojump_clock):
    issuer, dying = Issuer(), FaultyProvider(client(storage))
    state = issuer.state(timeout=1)
    async with loading(dying, issuer, state):
        dying.fail("write", times=None)
    async with opened(client(storage), state) as root:
        for _ in range(LEASE + 2):
            with trio.move_on_after(1):
                await root.handle(state, "ada").update(lambda n: n + 1)
                break
    assert await stored(storage) == ("READY", 101)


@pytest.mark.parametrize(("call", "value"), [("refresh", 200), ("update", 101)])
async def test_reads_that_fail_now_and_then_do_not_end_the_wait_for_a_dead_holder(
    storage, autojump_clock, call, value
):
    issuer = Issuer()
    state = issuer.state()
    dying, flaky = FaultyProvider(client(storage)), FaultyProvider(client(storage))
    async with loading(dying, issuer, issuer.state(timeout=1)):
        dying.fail("write", times=None)
    issuer.gate.set()
    async with opened(flaky, state) as root:
        ada = root.handle(state, "ada")
        for _ in range(3):
            flaky.fail("read", skip=20, times=2)
        done = await (ada.refresh() if call == "refresh" else ada.update(lambda n: n + 1))
        assert (done.value, root.statistics().storage_errors) == (value, 6)


async def test_previous_has_the_stored_value_whatever_readers_may_see(provider, mock_clock):
    given = []

    async def load(context):
        given.append(context.previous.value)
        raise OSError("down")

    state = sa.State("old", int, loader=load, freshness=sa.Freshness(1, keep_last_known_for=1))
    async with opened(provider, state) as root:
        await root.handle(state).set(7)
        for _ in range(2):
            mock_clock.jump(60)
            assert not (await root.handle(state).get(allow_last_known_on_fault=True)).has_value
    assert given == [7, 7]


@pytest.mark.parametrize("how", ["erase", "clear"])
@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("during_a_load", [False, True])
async def test_what_was_dropped_is_loaded_only_for_a_later_read(
    rival, autojump_clock, how, repeatable, during_a_load
):
    source, (provider, open_rival) = Source(), rival
    state = source.state(refresh=sa.Refresh(every=1, on_signals=["all"], repeatable=repeatable))
    async with opened(provider, state) as root, open_rival(root, state) as other:
        await root.handle(state, "a").get()
        source.block()
        if during_a_load:
            await source.entered.wait()
        await getattr(other.handle(state, "a"), how)()
        source.unblock()
        loads = source.calls["a"]
        await trio.sleep(2.5)
        await root.signal("all")
        await other.signal("all", "a")
        await trio.sleep(2.5)
        assert (source.calls["a"], root.handle(state, "a").cached.has_value) == (loads, False)
        assert (await root.handle(state, "a").get()).value == 1
        await trio.sleep(1.5)
        assert source.calls["a"] > loads + 1


@pytest.mark.parametrize("mode", [sa.Read.FRESH, sa.Read.CURRENT])
async def test_a_reader_after_an_outage_gets_the_next_value_if_the_kept_one_has_aged(
    autojump_clock, mode
):
    issuer, provider = Issuer(), FaultyProvider(sa.MemoryProvider())
    state = attrs.evolve(issuer.state(), freshness=sa.Freshness(fresh_for=10))
    async with loading(provider, issuer, state, first=True) as (_, ada):
        provider.fail("write", times=None)
        issuer.gate.set()
        await trio.sleep(60)
        provider.heal()
        found = await ada.get(mode)
        assert (found.status, found.value, issuer.spent) == (sa.Status.READY, 200, [0, 100])

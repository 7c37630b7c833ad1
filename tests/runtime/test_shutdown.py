"""However a root's block is left, the same things finish, end and are released."""

import contextlib
import gc
import os
import signal

import pytest
import trio
from trio.testing import MockClock, wait_all_tasks_blocked

import statesman_actors as sa
from tests.runtime.calls import CALLS, open_tally, tally
from tests.runtime.writers import (
    Add,
    Call,
    client,
    counter,
    hung,
    open_app,
    passes,
    start,
    stored,
    task_names,
)
from tests.threads import own_threads


async def by_returning(scope):
    pass


async def by_raising(scope):
    raise LookupError


async def by_cancellation(scope):
    scope.cancel()
    await trio.sleep_forever()


async def by_ctrl_c_while_running(scope):
    signal.raise_signal(signal.SIGINT)


async def by_ctrl_c_while_waiting(scope):
    trio.lowlevel.current_trio_token().run_sync_soon(signal.raise_signal, signal.SIGINT)
    await trio.sleep_forever()


ROUTES = {
    by_returning: None,
    by_raising: LookupError,
    by_cancellation: None,
    by_ctrl_c_while_running: KeyboardInterrupt,
    by_ctrl_c_while_waiting: KeyboardInterrupt,
}


@pytest.fixture
def ctrl_c():
    """Trio handles SIGINT only if it finds Python's own handler, which a background job lacks."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def resources():
    gc.collect()
    return task_names(), own_threads(), len(os.listdir("/dev/fd"))


async def drain(subscription):
    async with subscription as changes:
        async for _ in changes:
            pass
    return "ended"


async def crowd(root, faulty, nursery):
    """A write that storage has, and a caller at every other place where one can wait."""
    a, b, loading = root.handle(counter, "a"), root.handle(counter, "b"), root.handle(hung, "a")
    subscribers = [await start(nursery, drain, s) for s in (b.watch(), root.watch(), root.feed())]
    waiters = [await start(nursery, call) for call in (loading.get, loading.refresh)]
    pause = faulty.pause("write", after=True)
    taken = await start(nursery, a.dispatch, Add())
    for call in [
        (a.dispatch, Add()),  # in the mailbox
        (a.dispatch, Add()),  # outside the full mailbox
        (b.dispatch, Add()),  # ready for the next batch
        (loading.dispatch, Add()),
        (b.wait_for, lambda snapshot: False),
        (root.transact, [a, b], lambda tx: tx.set(b, 1)),
        (root.invalidate, counter),
    ]:
        waiters.append(await start(nursery, *call))
    faulty.pause("read")
    for call in [(root.capture, a), (root.handle(counter, "c").get,), (a.history,)]:
        faulty.pause("read")
        waiters.append(await start(nursery, *call))
    assert {call.outcome for call in (taken, *waiters, *subscribers)} == {"waiting"}
    return pause, taken, waiters, subscribers


@pytest.mark.parametrize("leave", ROUTES)
def test_leaving_finishes_what_storage_has_and_releases_everyone_else(storage, ctrl_c, leave):
    async def answer_late(pause):
        await wait_all_tasks_blocked()
        assert not closed
        pause.resume()

    async def main():
        before, expected = resources(), ROUTES[leave]
        async with trio.open_nursery() as nursery:
            with (
                pytest.raises(expected) if expected else contextlib.nullcontext(),
                trio.CancelScope() as scope,
            ):
                async with open_app(faulty := client(storage), mailbox_size=2) as root:
                    pause, taken, waiters, subscribers = await crowd(root, faulty, nursery)
                    nursery.start_soon(answer_late, pause)
                    await leave(scope)
            closed.append(True)
        assert scope.cancelled_caught is (leave is by_cancellation)
        assert taken.outcome.value == 1
        assert [type(call.outcome) for call in waiters] == [trio.ClosedResourceError] * len(waiters)
        assert [call.outcome for call in subscribers] == ["ended"] * 3
        assert resources() == before
        assert (await stored(storage, "a"), await stored(storage, "b")) == ([1], [])
        assert await stored(storage, "a", hung) == [], "a cancelled load is no fault"

    closed = []
    trio.run(main, clock=MockClock())


@pytest.mark.parametrize(
    "error",
    [LookupError(), ExceptionGroup("mine", [OSError()]), SystemExit(2), trio.ClosedResourceError()],
    ids=repr,
)
async def test_the_bodys_exception_comes_out_as_itself(provider, error):
    cause = OSError()
    with pytest.raises(type(error)) as caught:
        async with open_app(provider) as root:
            await root.handle(counter, "a").set(1)
            try:
                raise cause
            except OSError:
                raise error  # noqa: B904 (its context is what is tested)
    assert caught.value is error
    assert error.__context__ is cause


async def test_a_loader_is_cancelled_and_its_clean_up_is_waited_for(
    provider, nursery, autojump_clock
):
    async def load(context):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(1)
            raise OSError("even its clean-up fails")

    state = sa.State("slow", int, loader=load)
    async with sa.open_root("app", [state], provider) as root:
        call = await start(nursery, root.handle(state).get)
    assert trio.current_time() == 1
    assert type(await call.end()) is trio.ClosedResourceError


@pytest.mark.parametrize("delay", range(14))
async def test_closing_at_any_moment_stores_exactly_the_writes_that_returned(
    storage, nursery, mock_clock, delay
):
    async def deposit(handle):
        while True:
            returned.append(await handle.dispatch(Add()))

    returned = []
    async with open_app(storage.provider(), mailbox_size=2, max_active=1) as root:
        calls = [Call(nursery, deposit, root.handle(counter, p)) for p in "aaaab"]
        await passes(delay)
    assert {type(await call.end()) for call in calls} == {trio.ClosedResourceError}
    for partition in "ab":
        values = sorted(s.value for s in returned if s.partition == partition)
        assert await stored(storage, partition) == values


LATER = {
    **CALLS,
    "Root.consume": lambda root, handle: root.consume("audit", print),
    "Root.handle": lambda root, handle: root.handle(tally, "a"),
    "Handle.cached": lambda root, handle: handle.cached,
}


@pytest.mark.parametrize("call", LATER.values(), ids=LATER)
async def test_any_later_use_is_refused_even_while_the_provider_stays_open(call):
    async with open_app(provider := sa.MemoryProvider(), "neighbour"):
        async with open_tally(provider) as root:
            handle = root.handle(tally, "a")
            await handle.set(1, idempotency_key="first")
        with pytest.raises(trio.ClosedResourceError, match="'app'"):
            await call(root, handle)

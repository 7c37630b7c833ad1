"""Every async method is a Trio checkpoint: it yields, and it notices cancellation."""

import inspect

import pytest
import trio
from trio.testing import assert_checkpoints, wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.runtime.calls import CALLS, open_tally, tally

ALL = {**CALLS, "settle": lambda root, handle: settle(root)}

SUBSCRIPTIONS = {
    "handle.watch": lambda root, handle: handle.watch(),
    "root.watch": lambda root, handle: root.watch(),
    "root.feed": lambda root, handle: root.feed(after=0),
}


def test_no_public_async_method_is_left_out():
    classes = [getattr(sa, name) for name in sa.__all__ if not name.endswith("Provider")]
    methods = {
        f"{cls.__name__}.{name}"
        for cls in filter(inspect.isclass, classes)
        for name, _ in inspect.getmembers(cls, inspect.iscoroutinefunction)
        if not name.startswith("_")
    }
    assert methods - {name.split()[0] for name in CALLS} == {"Root.consume", "DerivedContext.get"}


@pytest.mark.parametrize("call", ALL.values(), ids=ALL)
async def test_a_call_notices_cancellation_and_yields(provider, mock_clock, call):
    async with open_tally(provider) as root:
        handle = root.handle(tally, "a")
        await handle.set(1, idempotency_key="first")
        with trio.CancelScope() as scope:
            scope.cancel()
            await call(root, handle)
        assert scope.cancelled_caught
        await wait_all_tasks_blocked()
        assert (await handle.get()).revision == 1, "a cancelled call leaves nothing behind"
        with assert_checkpoints():
            await call(root, handle)


async def test_the_read_of_an_input_yields_also_when_it_is_repeated():
    async def compute(ctx):
        await ctx.get(tally, "a")
        with assert_checkpoints():
            return await ctx.get(tally, "a")

    same = sa.Derived("same", int, compute)
    async with sa.open_root("app", [tally, same], sa.MemoryProvider()) as root:
        assert (await root.handle(same).get()).has_value


async def test_consume_notices_cancellation(provider):
    async with open_tally(provider) as root:
        await root.handle(tally, "a").set(1)
        handled = []
        with trio.CancelScope() as scope:
            scope.cancel()
            await root.consume("audit", handled.append)
        assert scope.cancelled_caught
        assert (handled, await root.forget_consumer("audit")) == ([], False)


@pytest.mark.parametrize("subscribe", SUBSCRIPTIONS.values(), ids=SUBSCRIPTIONS)
async def test_each_step_of_a_subscription_is_a_checkpoint(provider, mock_clock, subscribe):
    async with open_tally(provider) as root:
        handle = root.handle(tally, "a")
        await handle.set(0)
        async with subscribe(root, handle) as changes:
            for value in (1, 2, 3):
                await handle.set(value)
            for _ in range(3):
                with trio.CancelScope() as scope:
                    scope.cancel()
                    await anext(changes)
                assert scope.cancelled_caught
                with assert_checkpoints():
                    await anext(changes)


async def test_opening_a_root_is_a_checkpoint(provider):
    with trio.CancelScope() as scope:
        scope.cancel()
        async with open_tally(provider):
            pytest.fail("it opened")
    assert scope.cancelled_caught
    with assert_checkpoints():
        async with open_tally(provider):
            pass

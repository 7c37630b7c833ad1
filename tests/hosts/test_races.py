"""Under asyncio: cancellations that meet each other, and tasks that start at once."""

import asyncio
import functools
import gc
import sys

import anyio
import pytest

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.hosts.loops import passes, run_cleanly, under_asyncio
from tests.hosts.test_cancelling import WAYS, Tally, too_late
from tests.living.domain import Add, account, opened


def eagerly(test):
    """Not on uvloop, which passes the factory an argument that early Python 3.13 refuses."""

    @pytest.mark.skipif(sys.version_info < (3, 12), reason="Python 3.12 added eager tasks")
    @functools.wraps(test)
    def run(**options):
        async def main():
            asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
            await test(**options)

        run_cleanly(main, "asyncio")

    return run


@pytest.mark.parametrize("then", ["in the scope", "under a shield", "after the scope"])
@under_asyncio
async def test_a_late_timeout_inside_a_late_anyio_scope_ends_with_its_block(then):
    async with too_late(lambda: (scope.cancel(), timeout.reschedule(0))) as handle:
        with anyio.CancelScope() as scope:
            async with asyncio.timeout(None) as timeout:
                await handle.dispatch(Add(1))
            if then != "after the scope":
                with anyio.CancelScope(shield=then == "under a shield"):
                    await passes(3)
        await passes(3)
        assert scope.cancelled_caught == (then == "in the scope")


@pytest.mark.parametrize("native", ["timeout", "cancel"])
@under_asyncio
async def test_a_call_that_anyio_and_asyncio_both_cancel_answers_to_both(native):
    async def slow_to_stop(_):
        try:
            scopes[0].cancel()
            await asyncio.Event().wait()
        finally:
            task.cancel() if native == "cancel" else scopes[1].reschedule(0)
            await passes(10)

    async def work():
        with anyio.CancelScope() as scope:
            async with asyncio.timeout(None) as timeout:
                scopes.extend([scope, timeout])
                await root.consume("audit", slow_to_stop)
        await passes(3)

    scopes = []
    async with opened(sa.MemoryProvider(), account) as root:
        await root.handle(account, "a").set(1)
        await asyncio.wait([task := asyncio.create_task(work())])
        assert task.cancelled() == (native == "cancel")


@under_asyncio
async def test_of_nested_timeouts_the_outer_one_outlasts_the_inner_block():
    async with too_late(lambda: (inner.reschedule(0), outer.reschedule(0))) as handle:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as outer:
                async with asyncio.timeout(None) as inner:
                    written = await handle.dispatch(Add(1))
                await asyncio.Event().wait()
        assert written.value == 1 and asyncio.current_task().cancelling() == 0


@under_asyncio
async def test_a_shielded_write_goes_on():
    async def wait():
        await asyncio.shield(write)

    async with opened(faulty := FaultyProvider(sa.MemoryProvider()), account) as root:
        pause = faulty.pause("write")
        write = asyncio.create_task(root.handle(account, "a").dispatch(Add(1)))
        waiting = asyncio.create_task(wait())
        await pause.reached.wait()
        waiting.cancel()
        await asyncio.wait([waiting])
        pause.resume()
        assert waiting.cancelled() and (await write).value == 1


@under_asyncio
async def test_a_consumer_that_is_cancelled_as_it_starts_ends():
    class Status:
        def started(self):
            pass

    async with opened(sa.MemoryProvider(), account) as root:
        for count in range(30):
            task = asyncio.create_task(root.consume("audit", print, task_status=Status()))
            await passes(count)
            asyncio.get_running_loop().call_soon(task.cancel)
            await asyncio.wait([task], timeout=5)
            assert task.cancelled()


@pytest.mark.parametrize("call", ["get", "dispatch"])
@under_asyncio
async def test_a_task_that_calls_without_a_pause_can_be_cancelled(call):
    async def work():
        for _ in range(200):
            await calls[call]()

    async with opened(sa.MemoryProvider(), account) as root:
        handle = root.handle(account, "a")
        calls = {
            "get": handle.get,
            "dispatch": lambda: handle.dispatch(Add(1)),
        }
        for count in range(1, 10):
            task = asyncio.create_task(work())
            await passes(count)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()


@pytest.mark.parametrize("cancel", WAYS)
@eagerly
async def test_with_eager_tasks_the_stored_count_is_the_calls_that_returned(cancel):
    async with opened(sa.MemoryProvider(), account) as root:
        tally = Tally(root, "dispatch")
        # In Python 3.12, a group whose eager task fails at once leaves a cancellation of its own.
        for count in [*range(1, 14), 40]:
            await cancel(tally.write, lambda count=count: passes(count))
            await tally.check()
        assert tally.returned < tally.started


@eagerly
async def test_an_eager_task_that_starts_inside_the_runtime_may_call_it():
    def load(context):
        return asyncio.gather(*(read(context.root.handle(account, name)) for name in "ab"))

    async def read(handle):
        return (await handle.dispatch(Add(1))).value

    both = sa.State("both", list[int], loader=load)
    async with opened(sa.MemoryProvider(), account, both) as root:
        assert (await root.handle(both).get()).value == [1, 1]
        await settle(root)


@eagerly
async def test_a_write_that_starts_inside_a_reducer_comes_after_it():
    def add_and_start_another(value):
        others.append(asyncio.create_task(handle.dispatch(Add(10))))
        return value + 1

    async with opened(sa.MemoryProvider(), account) as root:
        handle, others = root.handle(account, "a"), []
        await handle.set(0)
        await passes(20)
        assert (await handle.update(add_and_start_another)).value == 1
        assert [(await other).value for other in others] == [11]
        assert [each.value for each in await handle.history()] == [11, 1, 0]


@under_asyncio
async def test_calls_leave_no_objects_behind():
    async def calls():
        for count in range(300):
            await handle.get()
            task = asyncio.create_task(handle.wait_for(lambda _: False))
            await passes(count % 8)
            task.cancel()
            await asyncio.wait([task])
        gc.collect()
        return len(gc.get_objects())

    async with opened(sa.MemoryProvider(), account) as root:
        handle = root.handle(account, "a")
        before = await calls()
        assert await calls() - before < 150

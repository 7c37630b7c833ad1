"""Under asyncio, a write that is cancelled did not happen, however and whenever that is done."""

import asyncio
import contextlib

import anyio
import pytest

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.hosts.loops import passes, under_asyncio
from tests.living.domain import Add, account, opened

# Each way runs `write`, and cancels it as soon as `moment` has come.


async def by_timeout(write, moment):
    async def expire():
        await moment()
        with contextlib.suppress(RuntimeError):  # the block has ended
            timeout.reschedule(0)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            expiring = asyncio.create_task(expire())
            await write()
    await expiring


async def by_wait_for(write, moment):
    task = asyncio.create_task(write())
    await moment()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(task, 0)


async def by_cancel(write, moment):
    task = asyncio.create_task(write())
    await moment()
    task.cancel()
    await asyncio.wait([task])


async def by_task_group(write, moment):
    async def fail():
        await moment()
        raise LookupError

    async def work():
        with pytest.raises(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
                group.create_task(write())
                await write()
        await passes(3)

    # Before Python 3.13, a group that fails while it waits leaves its task's `cancelling()` up.
    await asyncio.create_task(work())


async def by_anyio(write, moment):
    async def cancel():
        await moment()
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(cancel)
        group.start_soon(write)
        await write()


WAYS = [by_timeout, by_wait_for, by_cancel, by_task_group, by_anyio]

WRITES = {
    "dispatch": lambda root, handle: handle.dispatch(Add(1)),
    "keyed ask": lambda root, handle: handle.ask(Add(1), idempotency_key=str(next(KEYS))),
    "transact": lambda root, handle: root.transact([handle], lambda t: t.dispatch(handle, Add(1))),
}
KEYS = iter(range(10**9))


class Tally:
    def __init__(self, root, how):
        self.root, self.handle, self._how = root, root.handle(account, "a"), WRITES[how]
        self.started = self.returned = 0

    async def write(self):
        self.started += 1
        await self._how(self.root, self.handle)
        self.returned += 1

    async def check(self):
        """Any cancellation that is left over would strike here."""
        await passes(3)
        assert asyncio.current_task().cancelling() == 0
        assert (await self.handle.get()).value == self.returned


@pytest.mark.parametrize("cancel", WAYS)
@pytest.mark.parametrize("how", WRITES)
@under_asyncio
async def test_the_stored_count_is_the_calls_that_returned(provider, cancel, how):
    async with opened(provider, account) as root:
        tally = Tally(root, how)
        for count in [*range(14), 40]:
            await cancel(tally.write, lambda count=count: passes(count))
            await tally.check()
        assert tally.returned < tally.started


@pytest.mark.parametrize("cancel", WAYS)
@pytest.mark.parametrize("committed", [False, True])
@under_asyncio
async def test_a_write_that_storage_has_taken_returns(provider, cancel, committed):
    async def resume():
        await pause.reached.wait()
        await passes(20)
        pause.resume()

    async with opened(faulty := FaultyProvider(provider), account) as root:
        tally, pause = Tally(root, "dispatch"), faulty.pause("write", after=committed)
        resuming = asyncio.create_task(resume())
        await cancel(tally.write, pause.reached.wait)
        await resuming
        await tally.check()
        assert tally.returned >= committed


@contextlib.asynccontextmanager
async def too_late(cancel):
    """Yields a write that `cancel` hits after its commit."""

    async def cancel_and_resume():
        await pause.reached.wait()
        cancel()
        await passes(5)
        pause.resume()

    async with opened(faulty := FaultyProvider(sa.MemoryProvider()), account) as root:
        pause = faulty.pause("write", after=True)
        helper = asyncio.create_task(cancel_and_resume())
        yield root.handle(account, "a")
        await helper


@pytest.mark.parametrize("then", ["sleep", "wait", "write"])
@under_asyncio
async def test_a_cancel_that_came_too_late_is_delivered_at_the_next_wait(then):
    async def work():
        steps.append((await handle.dispatch(Add(1))).value)
        next_waits = {
            "sleep": lambda: asyncio.sleep(0),
            "wait": asyncio.Event().wait,
            "write": lambda: handle.dispatch(Add(1)),
        }
        with pytest.raises(asyncio.CancelledError, match="why"):
            await next_waits[then]()
        steps.append(asyncio.current_task().cancelling())
        await passes(3)

    steps = []
    async with too_late(lambda: task.cancel("why")) as handle:
        await (task := asyncio.create_task(work()))
        assert (await handle.get()).value == 1
    assert steps == [1, 1]


@under_asyncio
async def test_a_timeout_that_came_too_late_strikes_only_inside_its_block():
    async with too_late(lambda: timeout.reschedule(0)) as handle:
        async with asyncio.timeout(None) as timeout:
            await handle.dispatch(Add(1))
        assert timeout.expired()
        await passes(3)
    async with too_late(lambda: timeout.reschedule(0)) as handle:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as timeout:
                written = await handle.dispatch(Add(1))
                await asyncio.Event().wait()
        assert written.value == 1


@under_asyncio
async def test_a_cancel_beside_a_timeout_outlasts_the_block():
    async def work():
        async with asyncio.timeout(None) as timeout:
            timeouts.append(timeout)
            await handle.dispatch(Add(1))
        await asyncio.Event().wait()

    timeouts = []
    async with too_late(lambda: (timeouts[0].reschedule(0), task.cancel())) as handle:
        await asyncio.wait([task := asyncio.create_task(work())])
        assert task.cancelled() and (await handle.get()).value == 1


@under_asyncio
async def test_a_late_cancel_by_anyio_does_not_pierce_a_shield():
    async def work():
        await handle.dispatch(Add(1))
        with anyio.CancelScope(shield=True):
            await passes(3)
            steps.append("shielded")
        await anyio.sleep_forever()

    steps = []
    async with too_late(lambda: group.cancel_scope.cancel()) as handle:
        async with anyio.create_task_group() as group:
            group.start_soon(work)
        assert steps == ["shielded"]


@under_asyncio
async def test_a_cancelled_subscriber_loses_nothing(provider):
    async def read():
        got.append((await anext(feed)).current.value)

    async with opened(provider, account) as root, root.handle(account, "a").feed() as feed:
        got = []
        for count in range(10):
            await root.handle(account, "a").dispatch(Add(1))
            await by_cancel(read, lambda count=count: passes(count))
        while len(got) < 10:
            await read()
        assert got == list(range(1, 11))

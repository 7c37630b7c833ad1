"""The loop shuts down around an open root, while the application's functions are running."""

import asyncio
import contextlib

import anyio
import pytest
import trio

import statesman_actors as sa
from statesman_actors._hosts import crossing
from tests.actors.domain import Call, calling, inboxes
from tests.hosts.loops import LOOPS, passes, under_asyncio
from tests.living.domain import opened
from tests.threads import leaving_no_thread


def shut_down_around(loop, manager, use, left):
    """The main task returns once `use` has."""

    async def stay(ready):
        async with manager as root:
            ready.set_result(root)
            await asyncio.Event().wait()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, found: complaints.append(found))
        if left == "never exited":
            await use(await manager.__aenter__())
            return
        kept.append(asyncio.create_task(stay(ready := asyncio.Future())))
        await use(await ready)
        if left == "swept by hand":
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

    kept, complaints = [], []
    with leaving_no_thread(), asyncio.Runner(loop_factory=LOOPS[loop]) as runner:
        runner.run(main())
        used = runner.get_loop()
    assert not complaints and not asyncio.all_tasks(used) and used.get_task_factory() is None
    assert not trio.lowlevel.in_trio_run()


async def directly(work):
    @contextlib.asynccontextmanager
    async def connection():
        try:
            yield
        finally:
            closed.append(True)

    closed = []
    async with connection(), asyncio.timeout(60):
        result = await work()
        assert not closed  # a loop that shuts down closes every async generator
        return result


async def in_children(work):
    async def grouped():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(asyncio.wait_for(work(), 60))
        return task.result()

    return (await asyncio.gather(grouped()))[0]


async def beside_a_task_that_stays(work):
    stays = asyncio.create_task(asyncio.Event().wait())
    return await work() if stays else None


WAYS = [
    *((left, directly) for left in ("in a task", "never exited", "swept by hand")),
    *((left, in_children) for left in ("in a task", "never exited")),
    ("in a task", beside_a_task_that_stays),
]


@pytest.mark.parametrize(("left", "how"), WAYS)
def test_a_load_that_cannot_be_repeated_is_stored(tmp_path, loop, left, how):
    async def spend():
        spent.set()
        await asyncio.wait(readers)
        await passes(50)
        return "token"

    async def read(root):
        with contextlib.suppress(asyncio.CancelledError):  # the shutdown has begun
            await root.handle(token).get()

    async def use(root):
        readers.append(asyncio.create_task(read(root)))
        await spent.wait()

    once = sa.Refresh(repeatable=False)
    token = sa.State("token", str, loader=lambda _: how(spend), refresh=once)
    spent, readers = asyncio.Event(), []
    shut_down_around(loop, opened(sa.SQLiteProvider(tmp_path / "db"), token), use, left)
    with sa.open_portal("app", [token], sa.SQLiteProvider(tmp_path / "db")) as portal:
        handle = portal.root.handle(token)
        assert portal.call(portal.root.capture, handle)[handle].value == "token"


@pytest.mark.parametrize(("left", "how"), WAYS)
def test_other_work_is_cancelled_by_the_root_and_is_no_fault(tmp_path, loop, left, how):
    async def wait():
        started.put_nowait(None)
        await asyncio.Event().wait()

    async def hang(*_):
        await how(wait)

    async def linger():
        """The root may close some time after the shutdown has begun."""
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await passes(200)

    async def use(root):
        readers.extend(map(asyncio.create_task, [root.handle(slow).get(), linger()]))
        await root.handle(acting, "a").update(calling("x"))
        for _ in range(2):
            await started.get()

    started, readers = asyncio.Queue(), []
    slow = sa.State("slow", int, loader=hang, refresh=sa.Refresh(timeout=3600))
    acting = inboxes(effects={Call: sa.Effect(hang, timeout=3600, attempts=1)})
    shut_down_around(loop, opened(sa.SQLiteProvider(tmp_path / "db"), slow, acting), use, left)
    with sa.open_portal("app", [slow], sa.SQLiteProvider(tmp_path / "db")) as portal:
        handle = portal.root.handle(slow)
        assert portal.call(portal.root.capture, handle)[handle].revision == 0
        assert not portal.call(portal.root.stuck)


@pytest.mark.parametrize("repeatable", [True, False])
@under_asyncio
async def test_a_loaders_own_cancellations_work_and_no_other_if_it_is_unrepeatable(repeatable):
    async def fail():
        raise LookupError

    async def load(_):
        forever = asyncio.Event().wait
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await asyncio.gather(forever())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(forever(), 0.001)
        with pytest.raises(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
                await forever()
        with anyio.CancelScope() as scope:
            offered.set_result((asyncio.current_task(), scope))
            await forever()
        return scope.cancelled_caught

    offered = asyncio.Future()
    state = sa.State("state", bool, loader=load, refresh=sa.Refresh(repeatable=repeatable))
    async with opened(sa.MemoryProvider(), state) as root:
        reading = asyncio.create_task(root.handle(state).get())
        task, scope = await offered
        assert repeatable or not task.cancel()
        await passes(5)
        scope.cancel()
        assert (await reading).value is True
        assert asyncio.get_running_loop().get_task_factory() is None


@pytest.mark.parametrize("caught", [True, False])
@under_asyncio
async def test_a_shared_client_can_end_a_call_by_cancelling_its_task(monkeypatch, caught):
    """That is how grpclib, for one, reports a lost connection."""

    async def load(_):
        calling.set_result(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError) if caught else contextlib.nullcontext():
            await asyncio.Event().wait()
        raise ConnectionError

    monkeypatch.setattr(crossing, "_TO_CLOSE", 3600 if caught else 0)
    calling, state = asyncio.Future(), sa.State("state", int, loader=load)
    async with opened(sa.MemoryProvider(), state) as root:
        loading = asyncio.create_task(root.handle(state).refresh())
        assert (await calling).cancel()
        assert (await loading).error.type == ("ConnectionError" if caught else "RuntimeError")


@under_asyncio
async def test_the_loops_own_task_factory_stays():
    async def load(_):
        return await asyncio.create_task(asyncio.sleep(0, 1))

    def factory(loop, work, **options):
        made.append(work.__name__)
        return asyncio.Task(work, loop=loop, **options)

    made, state = [], sa.State("state", int, loader=load, sensitive=True)
    (loop := asyncio.get_running_loop()).set_task_factory(factory)
    async with opened(sa.MemoryProvider(), state) as root:
        assert (await root.handle(state).get()).value == 1
    assert made == ["sleep"] and loop.get_task_factory() is factory

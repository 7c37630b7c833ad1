"""A root under asyncio: the application's functions, closing, and calls from the wrong place."""

import asyncio
import contextvars
import io

import anyio
import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime import lifetime
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import Call, Note, calling, inboxes
from tests.hosts.loops import LOOPS, passes, under_asyncio
from tests.living.domain import Add, account, opened, transfer
from tests.runtime.calls import CALLS, open_tally, tally
from tests.threads import leaving_no_thread


async def task_name(*_):
    await asyncio.sleep(0)
    return asyncio.current_task().get_name()


@pytest.mark.parametrize("name", CALLS)
@under_asyncio
async def test_every_call_works_and_is_refused_elsewhere(name):
    async def call():
        await CALLS[name](root, handle)

    async with open_tally(sa.MemoryProvider()) as root:
        handle = root.handle(tally, "a")
        await handle.set(1, idempotency_key="first")
        for run in (lambda: trio.run(call), lambda: asyncio.run(call())):
            with pytest.raises(RuntimeError, match="runs in an asyncio loop"):
                await asyncio.to_thread(run)
        assert (await handle.get()).revision == 1
        await call()
    with pytest.raises(trio.ClosedResourceError):
        await call()
    await asyncio.get_running_loop().shutdown_default_executor()


@pytest.mark.parametrize("name", CALLS)
async def test_a_root_in_trio_refuses_every_call_from_elsewhere(name):
    async def call():
        await CALLS[name](root, handle)

    async with open_tally(sa.MemoryProvider()) as root:
        handle = root.handle(tally, "a")
        await handle.set(1, idempotency_key="first")
        for run in (lambda: trio.run(call), lambda: asyncio.run(call())):
            with pytest.raises(RuntimeError, match=r"runs in Trio.*open_portal"):
                await trio.to_thread.run_sync(run)
        assert (await handle.get()).revision == 1
        await call()


@under_asyncio
async def test_the_classes_are_the_same(provider):
    async with opened(provider, account) as root, root.handle(account, "a").watch() as watch:
        found = root, root.handle(account, "a"), watch, await anext(watch)
        assert [type(each) for each in found] == [sa.Root, sa.Handle, sa.Watch, sa.Snapshot]


@under_asyncio
async def test_the_applications_functions_are_tasks_of_the_loop(provider):
    @attrs.frozen
    class Both:
        one: str
        two: str

    async def wrapped(context):
        return await sa.fan_in(Both, one=task_name, two=sa.optional(task_name))(context)

    async def effect(*_):
        return Note(await task_name())

    async def handler(change):
        handled.append(await task_name())

    plain, fanned = (
        sa.State("plain", str, loader=task_name),
        sa.State("fanned", Both, loader=wrapped),
    )
    acting, handled = inboxes(effects={Call: effect}), []
    async with opened(provider, plain, fanned, acting) as root, anyio.create_task_group() as group:
        await group.start(root.consume, "audit", handler, plain)
        assert "plain" in (await root.handle(plain).get(sa.Read.FRESH)).value
        assert (await root.handle(fanned).get(sa.Read.FRESH)).value.two
        await root.handle(acting, "a").update(calling("x"))
        await settle(root)
        assert len((await root.handle(acting, "a").get()).value) == len(handled) == 1
        group.cancel_scope.cancel()


@pytest.mark.parametrize("together", ["gather", "group"])
@under_asyncio
async def test_a_compute_reads_in_tasks_of_its_own_and_sees_whole_transactions(provider, together):
    async def total(context):
        first = await context.get(account, "a")
        await passes(3)
        if together == "gather":
            return first + sum(await asyncio.gather(*(context.get(account, n) for n in "bc")))
        async with asyncio.TaskGroup() as group:
            rest = [group.create_task(context.get(account, name)) for name in "bc"]
        return first + sum(task.result() for task in rest)

    async def move():
        a, b = (root.handle(account, name) for name in "ab")
        for _ in range(20):
            await root.transact([a, b], transfer(a, b, 1))

    derived = sa.Derived("total", int, total, partitioned=True)
    async with opened(provider, account, derived) as root:
        await root.handle(account, "a").set(100)
        moving, reads = asyncio.create_task(move()), 0
        while not moving.done():
            assert (await root.handle(derived, str(reads := reads + 1)).get()).value == 100
        await moving


@under_asyncio
async def test_loads_share_a_batch(provider):
    async def load_all(loads):
        calls.append(len(loads))
        return dict.fromkeys((load.partition for load in loads), await task_name())

    calls = []
    for wrap in (lambda loader: loader, lambda loader: sa.fan_in(lambda it: it, it=loader)):
        state = sa.State(f"s{len(calls)}", str, partitioned=True, loader=wrap(sa.batched(load_all)))
        async with opened(provider, state) as root:
            found = await asyncio.gather(*(root.handle(state, str(n)).get() for n in range(200)))
        assert all(snapshot.has_value for snapshot in found)
    assert sum(calls) == 400 and len(calls) < 40  # a batch waits only so long for a slow machine


@pytest.mark.parametrize("whole_state", [False, True])
@under_asyncio
async def test_a_watcher_keeps_up_with_many_steady_writers(monkeypatch, whole_state):
    def add(value):
        """Time passes only while the writers work, so none of it is the watcher's."""
        spent[0] += 0.001
        return value + 1

    async def write():
        for _ in range(80):
            await handle.update(add)

    spent = [0]
    monkeypatch.setattr(lifetime, "steady_clock", lambda: lambda: spent[0])
    async with opened(sa.MemoryProvider(), account) as root, asyncio.TaskGroup() as group:
        handle, seen = root.handle(account, "a"), []
        async with root.watch() if whole_state else handle.watch() as changes:
            await handle.set(0)
            await anext(changes)
            for _ in range(256):
                group.create_task(write())
            while seen[-1:] != [256 * 80]:
                seen.append((await anext(changes)).value)
        assert changes.skipped == 0


@under_asyncio
async def test_timeouts_and_closing_cancel_them():
    async def hang(*_):
        started.put_nowait(None)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            ended.put_nowait(None)

    started, ended = asyncio.Queue(), asyncio.Queue()
    hasty = sa.State("hasty", int, loader=hang, refresh=sa.Refresh(timeout=0.01))
    patient = sa.State("patient", int, loader=hang)
    acting = inboxes(effects={Call: sa.Effect(hang, timeout=0.01, attempts=1)})
    async with opened(sa.MemoryProvider(), hasty, patient, acting) as root:
        assert (await root.handle(hasty).get()).error.type == "TooSlowError"
        await root.handle(acting, "a").update(calling("x"))
        await settle(root)
        assert [stuck.error.type for stuck in await root.stuck()] == ["TooSlowError"]
        consuming = root.consume("c", hang, hasty, timeout=0.01, on_error=lambda *_: "skip")
        waiting = [asyncio.create_task(call) for call in (consuming, root.handle(patient).get())]
        for _ in range(3):
            await ended.get()
        for _ in range(4):
            await started.get()
    assert ended.qsize() == 1
    consumed, read = await asyncio.gather(*waiting, return_exceptions=True)
    assert consumed is None and isinstance(read, trio.ClosedResourceError)


@under_asyncio
async def test_a_loader_that_is_cancelled_by_another_or_waits_for_itself_is_a_fault():
    async def cancelled(_):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    async def circular(context):
        return (await context.root.handle(second).get(sa.Read.FRESH)).value

    first, second = (
        sa.State("first", int, loader=cancelled),
        sa.State("second", int, loader=circular),
    )
    async with opened(sa.MemoryProvider(), first, second) as root:
        assert "not by the root" in (await root.handle(first).get()).error.message
        assert (await root.handle(second).get()).error.type == "LoaderCycleError"


@under_asyncio
async def test_loaders_have_the_openers_context_and_handlers_their_consumers():
    async def read(_):
        seen.append(who.get())
        return 1

    who, seen = contextvars.ContextVar("who"), []
    state = sa.State("state", int, loader=read)
    who.set("opener")
    async with opened(sa.MemoryProvider(), state) as root, anyio.create_task_group() as group:
        who.set("consumer")
        await group.start(root.consume, "audit", read)
        who.set("reader")
        await root.handle(state).get()
        await settle(root)
        group.cancel_scope.cancel()
    assert seen == ["opener", "consumer"]


@under_asyncio
async def test_several_roots_open_and_close_in_any_order(provider):
    async def live(name, delay):
        for _ in range(3):
            await passes(delay)
            async with sa.open_root(name, [account], provider) as root:
                last = await root.handle(account, "a").dispatch(Add(1))
        return last.value

    assert await asyncio.gather(*(live(f"root {n}", n * 7) for n in range(6))) == [3] * 6


@under_asyncio
async def test_backups_need_no_root(provider, tmp_path):
    async with opened(provider, account) as root:
        await root.handle(account, "a").set(5)
        assert (await sa.verify(provider)).ok
    await sa.export(provider, tmp_path / "backup")
    assert (await sa.restore(sa.MemoryProvider(), tmp_path / "backup")).records == 1
    await sa.export(provider, file := io.BytesIO())
    assert (await sa.restore(sa.MemoryProvider(), io.BytesIO(file.getvalue()))).records == 1


@under_asyncio
async def test_an_exception_in_the_block_closes_it_and_comes_out_as_itself(provider):
    with pytest.raises(LookupError):
        async with opened(provider, account) as root:
            await root.handle(account, "a").set(5)
            raise LookupError
    async with opened(provider, account) as root:
        assert (await root.handle(account, "a").get()).value == 5


@under_asyncio
async def test_an_opening_that_fails_or_is_cancelled_leaves_nothing(provider):
    async def use():
        async with opened(faulty, account) as root:
            await root.handle(account, "a").get()
            await asyncio.Event().wait()

    (faulty := FaultyProvider(provider)).fail("open")
    with pytest.raises(sa.ProviderError):
        await use()
    for count in range(25):
        task = asyncio.create_task(use())
        await passes(count)
        while not task.done():  # again and again, also while it closes
            task.cancel()
            await passes(1)
        assert task.cancelled() and not trio.lowlevel.in_trio_run()


@under_asyncio
async def test_closing_waits_for_a_load_that_cannot_be_repeated_even_when_cancelled(provider):
    async def spend(_):
        task.cancel()
        await passes(50)
        return "token"

    async def use():
        async with opened(provider, token) as root:
            await root.handle(token).get()

    token = sa.State("token", str, loader=spend, sensitive=True)
    await asyncio.wait([task := asyncio.create_task(use())])
    async with opened(provider, token) as root:
        assert task.cancelled()
        assert (await root.capture(handle := root.handle(token)))[handle].value == "token"


@pytest.mark.parametrize("left", ["in a task", "never exited"])
def test_the_loops_shutdown_closes_a_root_that_is_left_open(shared, loop, left):
    async def stay(ready):
        async with manager as root:
            ready.set_result(root)
            await asyncio.Event().wait()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, found: complaints.append(found))
        if left == "in a task":
            kept.append(asyncio.create_task(stay(ready := asyncio.Future())))
        root = await (ready if left == "in a task" else manager.__aenter__())
        await root.handle(account, "a").set(5)

    manager, kept, complaints = opened(shared.provider(single_writer=True), account), [], []
    with leaving_no_thread(), asyncio.Runner(loop_factory=LOOPS[loop]) as runner:
        runner.run(main())
    assert not complaints and not trio.lowlevel.in_trio_run()
    with sa.open_portal("app", [account], shared.provider()) as portal:  # the claim is released
        assert portal.call(portal.root.handle(account, "a").dispatch, Add(1)).value == 6


def test_one_task_may_open_it_and_another_close_it(loop):
    manager = opened(sa.MemoryProvider(), account)
    with asyncio.Runner(loop_factory=LOOPS[loop]) as runner:
        root = runner.run(manager.__aenter__())
        assert runner.run(root.handle(account, "a").set(5)).value == 5
        with pytest.raises(RuntimeError, match="another asyncio loop of it still has a root"):
            asyncio.run(sa.verify(sa.MemoryProvider()))
        runner.run(manager.__aexit__(None, None, None))
    assert not trio.lowlevel.in_trio_run()

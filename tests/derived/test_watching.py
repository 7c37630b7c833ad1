"""Watching derived states."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.derived.domain import nothing_from, number, or_else, pointer, put


def parity_of(derive):
    @derive()
    async def parity(ctx):
        return await ctx.get(number, await ctx.get(pointer)) % 2

    return parity


async def test_watchers_share_each_compute_and_hear_only_of_different_results(provider, derive):
    parity = parity_of(derive)
    async with sa.open_root("app", [number, pointer, parity], provider) as root:
        await put(root, a=1, b=2)
        handle = root.handle(parity)
        async with handle.watch() as one, handle.watch() as other:
            assert [(await anext(watch)).value for watch in (one, other)] == [1, 1]
            await put(root, a=3)
            await settle(root)
            assert derive.calls["parity"] == 2
            assert await nothing_from(one)
            await root.handle(pointer).set("b")
            assert [(await anext(watch)).value for watch in (one, other)] == [0, 0]
            await put(root, a=4)
            await put(root, b=5)
            await settle(root)
            assert (handle.cached.value, derive.calls["parity"]) == (1, 4)
            assert (await anext(one)).value == 1
        await put(root, b=6)
        await settle(root)
        assert (derive.calls["parity"], root.statistics().subscribers) == (4, 0)


async def test_a_follower_hears_of_another_writers_commits_to_new_inputs(shared, derive):
    parity = parity_of(derive)
    async with (
        sa.open_root("app", [number, pointer], shared.provider()) as writer,
        sa.open_root("app", [number, pointer, parity], shared.provider(read_only=True)) as root,
        root.handle(parity).watch() as changes,
    ):
        assert (await anext(changes)).status is sa.Status.FAULTED
        await put(writer, a=1, b=2)
        assert (await anext(changes)).value == 1
        await writer.handle(pointer).set("b")
        assert (await anext(changes)).value == 0
        await put(writer, b=3)
        assert (await anext(changes)).value == 1
        await writer.handle(number, "b").delete()
        assert not (await anext(changes)).has_value


async def test_wait_for_waits_for_a_value_and_sees_a_change_of_status(provider, derive):
    parity = parity_of(derive)
    async with sa.open_root("app", [number, pointer, parity], provider) as root:
        handle = root.handle(parity)

        async def happens(action, predicate):
            async with trio.open_nursery() as nursery:
                asked = trio.Event()
                nursery.start_soon(handle.wait_for, lambda s: asked.set() or predicate(s))
                await asked.wait()
                await action()

        await happens(lambda: put(root, a=1), lambda s: s.value == 1)
        await happens(root.handle(number, "a").invalidate, lambda s: s.status is sa.Status.STALE)


async def test_a_watcher_hears_when_an_input_expires_that_nobody_deletes(autojump_clock, derive):
    login = sa.State("login", int, expire_after=10)

    @derive()
    async def allowed(ctx):
        return await or_else(0, ctx.get(login))

    provider = FaultyProvider(sa.MemoryProvider())
    async with sa.open_root("app", [login, allowed], provider) as root:
        await root.handle(login).set(1)
        provider.fail("write", times=None)
        async with root.handle(allowed).watch() as changes:
            assert (await anext(changes)).value == 1
            assert ((await anext(changes)).value, round(trio.current_time())) == (0, 10)


async def test_a_watcher_is_not_given_a_result_of_what_has_been_erased(provider, derive):
    parity = parity_of(derive)
    async with sa.open_root("app", [number, pointer, parity], provider) as root:
        await put(root, a=1)
        async with root.handle(parity).watch() as changes:
            await root.handle(number, "a").erase()
            assert not (await anext(changes)).has_value


async def test_an_invalidated_input_is_loaded_but_loads_do_not_beget_loads(autojump_clock, derive):
    async def load(ctx):
        await trio.sleep(1)
        return ctx.previous.revision + 1

    rate = sa.State("rate", int, partitioned=True, loader=load, freshness=sa.Freshness(0.001))

    @derive(partitioned=True)
    async def both(ctx):
        return await ctx.get(rate, "a") + await ctx.get(rate, "b")

    async with (
        sa.open_root("app", [rate, both], sa.MemoryProvider()) as root,
        root.handle(both, "x").watch() as changes,
        root.handle(both, "y").watch(),
    ):
        await root.handle(rate, "a").invalidate()
        with trio.fail_after(10):
            await settle(root)
        loads = root.statistics().loads
        await trio.sleep(100)
        assert root.statistics().loads == loads
        await anext(changes)
        latest = [root.handle(rate, name).cached for name in "ab"]
        assert latest[0].operation is sa.Operation.REFRESHED
        assert (await anext(changes)).value == sum(snapshot.value for snapshot in latest)


async def test_a_watch_waits_out_an_outage(autojump_clock, derive):
    parity, provider = parity_of(derive), FaultyProvider(sa.MemoryProvider())
    async with sa.open_root("app", [number, pointer, parity], provider, max_active=1) as root:
        await put(root, a=1, b=2)
        async with root.handle(parity).watch() as changes:
            await anext(changes)
            await root.handle(pointer).get()
            provider.fail("read", times=5)
            await root.handle(pointer).set("c")
            assert "number['c']" in (await anext(changes)).error.message
            assert root.statistics().storage_errors == 5


async def test_a_cycle_that_appears_ends_the_watch_with_its_error(derive):
    @derive()
    async def loop(ctx):
        return await ctx.get(loop) if await ctx.get(pointer) == "self" else 0

    async with (
        sa.open_root("app", [pointer, loop], sa.MemoryProvider()) as root,
        root.handle(loop).watch() as changes,
    ):
        await anext(changes)
        await root.handle(pointer).set("self")
        with pytest.raises(sa.LoaderCycleError):
            await anext(changes)


async def test_a_watch_ends_when_the_root_closes(derive):
    parity = parity_of(derive)

    async def watch(handle, task_status):
        async with handle.watch() as changes:
            async for _ in changes:
                task_status.started()

    async with (
        trio.open_nursery() as nursery,
        sa.open_root("app", [number, pointer, parity], sa.MemoryProvider()) as root,
    ):
        await nursery.start(watch, root.handle(parity))


async def test_an_input_that_is_invalidated_during_a_pause_is_loaded_when_that_ends(
    autojump_clock, derive
):
    calls = []

    async def load(load):
        calls.append(load.partition)
        if load.partition == "limited":
            raise sa.RetryAfter(100)
        return len(calls)

    remote = sa.State("remote", int, partitioned=True, loader=load)

    @derive()
    async def tenfold(ctx):
        return 10 * await ctx.get(remote, "a")

    async with (
        sa.open_root("app", [remote, tenfold], sa.MemoryProvider()) as root,
        root.handle(tenfold).watch(),
    ):
        await settle(root)
        await root.handle(remote, "limited").get()
        await root.handle(remote, "a").invalidate()
        await trio.sleep(99)
        assert calls == ["a", "limited"]
        await trio.sleep(2)
        assert calls == ["a", "limited", "a"]
        assert root.handle(tenfold).cached.value == 30


async def test_a_displaced_writer_still_follows_its_inputs(shared, derive):
    parity = parity_of(derive)
    async with (
        sa.open_root("app", [number, pointer, parity], shared.provider(single_writer=True)) as old,
        sa.open_root("app", [number, pointer], shared.provider(single_writer=True)) as new,
    ):
        await put(new, a=1)
        async with old.handle(parity).watch() as changes:
            assert (await anext(changes)).value == 1
            await put(new, a=2)
            assert (await anext(changes)).value == 0

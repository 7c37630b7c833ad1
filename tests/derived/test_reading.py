"""Reading derived states: what is computed, when, and from which inputs."""

import gc
import weakref
from collections.abc import Callable
from functools import partial

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.derived.domain import number, or_else, pointer, put, together, value


def total_of(derive, names="ab"):
    @derive()
    async def total(ctx):
        return sum([await ctx.get(number, name) for name in names])

    return total


async def test_it_is_computed_once_for_all_readers_and_only_for_a_different_input(provider, derive):
    total = total_of(derive)
    async with sa.open_root("app", [number, total], provider) as root:
        await put(root, a=1, b=2)
        handle = root.handle(total)
        assert {s.value for s in await together(*[handle.get] * 20)} == {3}
        await put(root, a=1, c=9)
        same = await handle.get()
        assert (same.value, same.status, derive.calls["total"]) == (3, sa.Status.READY, 1)
        await put(root, b=5)
        assert {s.value for s in await together(*[handle.get] * 20)} == {6}
        assert (await handle.get()).revision > same.revision
        assert derive.calls["total"] == 2


async def test_an_unchanged_result_costs_one_head_check(provider, derive):
    total = total_of(derive, "abc")
    async with sa.open_root("app", [number, total], provider) as root:
        await put(root, a=1, b=2, c=3)
        handle = root.handle(total)
        first, before = await handle.get(), root.statistics()
        assert all(snapshot is first for snapshot in await together(*[handle.get] * 30))
        assert root.statistics().head_checks - before.head_checks <= 2
        assert root.statistics().commits == before.commits


async def test_a_diamond_computes_each_once_and_stops_at_an_equal_result(provider, derive):
    @derive()
    async def parity(ctx):
        return await ctx.get(number, "a") % 2

    @derive(partitioned=True)
    async def side(ctx):
        return await ctx.get(parity) + len(ctx.partition)

    @derive()
    async def top(ctx):
        return sum(await together(*(partial(ctx.get, side, name) for name in ("l", "rr"))))

    async with sa.open_root("app", [number, parity, side, top], provider) as root:
        await put(root, a=1)
        assert await value(root, top) == 5
        assert derive.calls == {"parity": 1, "side": 2, "top": 1}
        await put(root, a=3)
        assert await value(root, top) == 5
        assert derive.calls == {"parity": 2, "side": 2, "top": 1}
        await put(root, a=4)
        found = await together(*(root.handle(side, f"{n}").get for n in range(9)))
        assert [snapshot.value for snapshot in found] == [1] * 9
        assert derive.calls["parity"] == 3


async def test_inputs_follow_the_values_and_one_left_behind_is_not_loaded(autojump_clock, derive):
    loads = []

    async def load(ctx):
        loads.append(ctx.partition)
        return len(loads)

    rate = sa.State("rate", int, partitioned=True, loader=load, freshness=sa.Freshness(10))

    @derive()
    async def chosen(ctx):
        return await ctx.get(rate, await ctx.get(pointer))

    async with sa.open_root("app", [pointer, rate, chosen], sa.MemoryProvider()) as root:
        assert await value(root, chosen) == 1
        await trio.sleep(11)
        assert await value(root, chosen) == 2
        await trio.sleep(11)
        await root.handle(pointer).set("b")
        assert await value(root, chosen) == 3
        await root.handle(rate, "a").set(100)
        assert await value(root, chosen) == 3
        assert (loads, derive.calls["chosen"]) == (["a", "a", "b"], 3)


async def test_inputs_that_were_read_together_are_loaded_again_together(autojump_clock, derive):
    async def load(ctx):
        await trio.sleep(1)
        return 1

    slow = sa.State("slow", int, partitioned=True, loader=load, freshness=sa.Freshness(10))

    @derive()
    async def total(ctx):
        return sum(await together(*(partial(ctx.get, slow, name) for name in "abcde")))

    async with sa.open_root("app", [slow, total], sa.MemoryProvider()) as root:
        for _ in range(2):
            with trio.fail_after(1.5):
                assert await value(root, total) == 5
            await trio.sleep(20)
        assert (root.statistics().loads, derive.calls["total"]) == (10, 1)


async def test_an_input_that_does_not_exist_yet_is_an_input(provider, derive):
    total = total_of(derive)

    @derive()
    async def lenient(ctx):
        return await or_else(-1, ctx.get(total))

    async with sa.open_root("app", [number, total, lenient], provider) as root:
        await put(root, a=1)
        missing = await root.handle(total).get()
        assert (missing.status, missing.has_value) == (sa.Status.FAULTED, False)
        assert "number['b'] has no value" in missing.error.message
        assert await value(root, lenient) == -1
        assert derive.calls == {"total": 1, "lenient": 1}
        await put(root, b=2)
        assert await value(root, lenient) == 3
        await root.handle(number, "b").delete()
        await root.prune()
        assert await value(root, lenient) == -1


@pytest.mark.parametrize("foreign", [False, True])
async def test_compute_never_sees_half_a_transaction(storage, derive, foreign):
    seen = []

    @derive()
    async def total(ctx):
        a = await ctx.get(number, "a")
        await put(writer, a=a + 1, b=9 - a)  # every call is overtaken
        try:
            b = await ctx.get(number, "b")
        except Exception:
            b = 0
        seen.append(a + b)
        return a + b

    async with (
        sa.open_root("app", [number, total], storage.provider()) as root,
        sa.open_root("app", [number], storage.twin()) as other,
    ):
        writer = other if foreign else root
        await put(writer, a=1, b=9)
        assert [await value(root, total) for _ in range(3)] == [10] * 3
        assert set(seen) == {10}
        assert derive.calls["total"] == 4


async def test_a_read_does_not_take_the_result_of_a_compute_that_began_earlier(provider, derive):
    reached, resume = trio.Event(), trio.Event()

    @derive()
    async def slow(ctx):
        found = await ctx.get(number, "a")
        reached.set()
        await resume.wait()
        return found

    async def later():
        await reached.wait()
        await put(root, a=2)
        return (await together(partial(value, root, slow), release))[0]

    async def release():
        await trio.lowlevel.checkpoint()
        resume.set()

    async with sa.open_root("app", [number, slow], provider) as root:
        await put(root, a=1)
        assert await together(partial(value, root, slow), later) == [1, 2]


async def test_a_follower_reads_what_a_writer_has_committed(shared, derive):
    total = total_of(derive)
    async with (
        sa.open_root("app", [number], shared.provider()) as writer,
        sa.open_root("app", [number, total], shared.provider(read_only=True)) as follower,
    ):
        for n in range(3):
            await put(writer, a=n, b=n)
            assert await value(follower, total) == 2 * n
        assert follower.manifest.fingerprint == writer.manifest.fingerprint


async def test_it_is_stale_while_an_input_is_and_needs_no_compute_for_that(autojump_clock, derive):
    aging = sa.State("aging", int, freshness=sa.Freshness(10))

    @derive()
    async def inner(ctx):
        return await ctx.get(aging)

    @derive()
    async def outer(ctx):
        return await ctx.get(inner) + 1

    async with sa.open_root("app", [aging, inner, outer], sa.MemoryProvider()) as root:
        handle, written = root.handle(outer), await root.handle(aging).set(1)
        assert (await handle.get()).fresh_until == written.fresh_until
        await trio.sleep(11)
        assert handle.cached.status is sa.Status.STALE
        assert ((stale := await handle.get()).status, stale.value) == (sa.Status.STALE, 2)
        await root.handle(aging).set(1)
        assert (await handle.get()).status is sa.Status.READY
        await root.handle(aging).invalidate()
        assert (await handle.get()).status is sa.Status.STALE
        assert derive.calls == {"inner": 1, "outer": 1}


async def test_a_stale_input_is_served_while_it_is_revalidated(autojump_clock, derive):
    async def load(ctx):
        await trio.sleep(1)
        return ctx.previous.revision + 1

    rate = sa.State("rate", int, loader=load, freshness=sa.Freshness(10, 100))

    @derive()
    async def doubled(ctx):
        return 2 * await ctx.get(rate)

    async with sa.open_root("app", [rate, doubled], sa.MemoryProvider()) as root:
        handle = root.handle(doubled)
        assert (await handle.get()).value == 2
        await trio.sleep(11)
        assert ((stale := await handle.get()).status, stale.value) == (sa.Status.STALE, 2)
        await settle(root)
        assert ((fresh := await handle.get()).status, fresh.value) == (sa.Status.READY, 4)


async def test_reading_it_keeps_a_periodic_input_loading(autojump_clock, derive):
    async def load(ctx):
        return 1

    rate = sa.State("rate", int, loader=load, refresh=sa.Refresh(every=100))

    @derive()
    async def same(ctx):
        return await ctx.get(rate)

    async with sa.open_root("app", [rate, same], sa.MemoryProvider(), idle_timeout=10) as root:
        for _ in range(30):
            await root.handle(same).get()
            await trio.sleep(5)
        assert root.statistics().loads == 2


async def test_an_input_that_expires_changes_the_result_without_a_commit(autojump_clock, derive):
    login = sa.State("login", int, expire_after=10)

    @derive()
    async def allowed(ctx):
        return await or_else(0, ctx.get(login))

    async with sa.open_root("app", [login, allowed], sa.MemoryProvider()) as root:
        await root.handle(login).set(1)
        handle = root.handle(allowed)
        assert (await handle.get()).value == 1
        autojump_clock.jump(10)
        assert not handle.cached.has_value
        assert (await handle.get()).value == 0


async def test_cached_shows_the_last_result_but_nothing_that_was_erased(provider, derive):
    total = total_of(derive)
    async with sa.open_root("app", [number, total], provider) as root:
        handle = root.handle(total)
        await put(root, a=1, b=2)
        assert (handle.cached.status, handle.cached.has_value) == (sa.Status.ABSENT, False)
        assert await handle.get() == handle.cached
        await put(root, a=5)
        assert (handle.cached.status, handle.cached.value) == (sa.Status.STALE, 3)
        for remove in (root.handle(number, "a").erase, root.handle(number, "a").delete):
            await handle.get()
            await remove()
            assert not handle.cached.has_value
            await put(root, a=7)
            assert not handle.cached.has_value


async def test_nobody_can_change_another_readers_value(derive):
    items = sa.State("items", list[int], initial=[1])

    @derive(list[int])
    async def longer(ctx):
        (await ctx.get(items)).append(9)
        return [*await ctx.get(items), 2]

    async with sa.open_root("app", [items, longer], sa.MemoryProvider()) as root:
        (await value(root, longer)).clear()
        root.handle(longer).cached.value.clear()
        assert await value(root, longer) == [1, 2]


async def test_results_in_memory_follow_max_active_and_idle_timeout(autojump_clock):
    @attrs.frozen
    class Box:
        n: int

    async def compute(ctx):
        return Box(await or_else(0, ctx.get(number, ctx.partition)))

    boxed, boxes = sa.Derived("boxed", Box, compute, partitioned=True), []
    limits = {"max_active": 10, "idle_timeout": 5}
    async with sa.open_root("app", [number, boxed], sa.MemoryProvider(), **limits) as root:
        for n in range(200):
            boxes.append(weakref.ref(await value(root, boxed, f"{n}")))
        gc.collect()
        assert [n for n, box in enumerate(boxes) if box()] == list(range(190, 200))
        assert root.statistics().active_partitions == 10
        await trio.sleep(6)
        assert not any(box() for box in boxes)


async def test_mistakes_in_declaring_and_using_it_are_named(derive):
    total = total_of(derive)
    for arguments, complaint in [
        (("Bad path", int, total.compute), "^Derived 'Bad path': a path is"),
        (("a", int, 3), "compute must be an async function"),
        (("a", Callable[[], int], total.compute), "^Derived 'a': "),
    ]:
        with pytest.raises(sa.DeclarationError, match=complaint):
            sa.Derived(*arguments)
    with pytest.raises(sa.DeclarationError, match="has total twice"):
        async with sa.open_root("app", [total, sa.State("total", int)], sa.MemoryProvider()):
            pass
    async with sa.open_root("app", [number, total], sa.MemoryProvider()) as root:
        handle = root.handle(total)
        assert (handle.state, handle.partition, handle) == (total, None, root.handle(total))
        assert not hasattr(handle, "set")
        with pytest.raises(ValueError, match="has no partitions"):
            root.handle(total, "a")
        with pytest.raises(ValueError, match="another Derived object"):
            root.handle(total_of(derive))
        with pytest.raises(ValueError, match="give it to open_root"):
            root.handle(sa.Derived("other", int, total.compute))
        with pytest.raises(TypeError, match="is derived and not stored"):
            await root.capture(handle)
        with pytest.raises(TypeError, match="is derived and not stored"):
            await root.scan(total)
    with pytest.raises(trio.ClosedResourceError):
        await handle.get()
    with pytest.raises(trio.ClosedResourceError):
        handle.cached  # noqa: B018


async def test_inputs_that_are_read_together_share_a_batched_load(provider, derive):
    sizes = []

    async def fetch(loads):
        sizes.append(len(loads))
        if len(sizes) > 1:
            raise sa.RetryAfter(1000)
        return {load.partition: 1 for load in loads}

    rate = sa.State("rate", int, partitioned=True, loader=sa.batched(fetch))

    @derive(partitioned=True)
    async def total(ctx):
        return sum(await together(*(partial(ctx.get, rate, name) for name in ctx.partition)))

    async with sa.open_root("app", [rate, total], provider) as root:
        assert await value(root, total, "abcdefgh") == 8
        for names in ("ax", "ay"):
            assert "RetryAfter" in (await root.handle(total, names).get()).error.message
        assert sizes == [8, 1]

"""Derived states whose function, inputs or storage fail, and readers who give up."""

from functools import partial

import pytest
import trio
from trio.testing import assert_checkpoints, wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.derived.domain import number, or_else, pointer, put, together, value


def opened(*states, provider=None, **options):
    return sa.open_root("app", [number, *states], provider or sa.MemoryProvider(), **options)


async def test_a_failure_is_a_fault_for_those_who_waited_and_the_next_read_tries_again(
    derive, caplog
):
    @derive()
    async def flaky(ctx):
        if derive.calls["flaky"] < 3:
            raise LookupError("not yet")
        return 1

    @derive()
    async def outer(ctx):
        return await ctx.get(flaky)

    async with opened(flaky, outer) as root:
        faults = await together(*[root.handle(flaky).get] * 5)
        assert {(s.status, s.error) for s in faults} == {
            (sa.Status.FAULTED, sa.Fault("LookupError", "not yet"))
        }
        with pytest.raises(sa.StateUnavailableError) as raised:
            faults[0].value  # noqa: B018
        assert isinstance(raised.value.__cause__, LookupError)
        assert (await root.handle(outer).get()).status is sa.Status.FAULTED
        assert await value(root, outer) == 1
    assert "Computing app:flaky failed: LookupError" in caplog.text


@pytest.mark.parametrize(
    ("compute", "kind", "words"),
    [
        (lambda ctx: 1, "TypeError", "must be an async function"),
        (lambda ctx: ctx.get(pointer), "ValueError", "give it to open_root"),
        (lambda ctx: ctx.get(number), "ValueError", "name a partition"),
        (lambda ctx: ctx.get("number"), "TypeError", "expected a State"),
        (lambda ctx: trio.sleep(0), "InvalidValueError", "declared type"),
    ],
)
async def test_a_mistake_in_compute_is_named(compute, kind, words):
    wrong = sa.Derived("wrong", int, compute)
    async with opened(wrong) as root:
        fault = (await root.handle(wrong).get()).error
    assert fault.type == kind
    assert words in fault.message


async def test_a_context_cannot_be_kept(derive):
    kept = []

    @derive()
    async def keeper(ctx):
        kept.append(ctx)
        return 1

    async with opened(keeper) as root:
        await value(root, keeper)
        with pytest.raises(RuntimeError, match="only until its compute returns"):
            await kept[0].get(number, "a")


async def test_compute_cannot_hide_a_failure_of_storage(provider, derive):
    @derive()
    async def forgiving(ctx):
        if derive.calls["forgiving"] == 1:
            faulty.fail("read", times=None)
        try:
            return await ctx.get(number, "a")
        except BaseException:
            return -1

    async with opened(provider=provider) as root:
        await put(root, a=1)
    async with opened(forgiving, provider=(faulty := FaultyProvider(provider))) as root:
        with pytest.raises(sa.ProviderError):
            await value(root, forgiving)
        faulty.heal()
        assert await value(root, forgiving) == 1


async def test_an_input_that_does_not_decode_raises_schema_error(provider, derive):
    @derive()
    async def same(ctx):
        return await ctx.get(number, "a")

    text = sa.State("number", str, partitioned=True)
    async with sa.open_root("app", [text], provider) as root:
        await root.handle(text, "a").set("one")
    async with opened(same, provider=provider) as root:
        with pytest.raises(sa.SchemaError, match="does not decode"):
            await root.handle(same).get()
        await put(root, a=1)
        assert await value(root, same) == 1


async def test_a_result_of_a_sensitive_input_is_sensitive(derive, caplog):
    token = sa.State("token", str, sensitive=True)

    @derive(str)
    async def header(ctx):
        return f"Bearer {await ctx.get(token)}"

    @derive(str, partitioned=True)
    async def request(ctx):
        found = await ctx.get(header)
        if ctx.partition == "raises":
            raise ValueError(found)
        return found if ctx.partition == "good" else [found]

    async with opened(token, header, request) as root:
        await root.handle(token).set("hunter2")
        shown = [await root.handle(request, name).get() for name in ("good", "raises", "list")]
        assert shown[0].value == "Bearer hunter2"
        assert [snapshot.error.type for snapshot in shown[1:]] == [
            "ValueError",
            "InvalidValueError",
        ]
        await root.handle(token).set("other")
        assert "hunter2" not in repr([*shown, root.handle(request, "good").cached]) + caplog.text
    assert "Computing app:request['raises'] failed" in caplog.text


async def test_a_reader_that_gives_up_leaves_compute_to_the_others(autojump_clock, derive):
    @derive()
    async def slow(ctx):
        await trio.sleep(5)
        return 1

    async def impatient():
        with trio.move_on_after(1):
            return await value(root, slow)

    async with opened(slow) as root:
        assert await together(impatient, partial(value, root, slow)) == [None, 1]
        assert derive.calls["slow"] == 1
        with assert_checkpoints():
            await root.handle(slow).get()


async def test_a_hung_compute_shows_in_health_and_ends_with_its_last_reader(autojump_clock, derive):
    @derive()
    async def hung(ctx):
        if derive.calls["hung"] == 1:
            await trio.sleep_forever()
        return 1

    async with opened(hung) as root:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(hung).get)
            await trio.sleep(61)
            assert [(p.kind, p.subject) for p in (await root.health()).problems] == [
                ("derived", "app:hung")
            ]
            nursery.cancel_scope.cancel()
        assert await value(root, hung) == 1
        assert (await root.health()).ok


async def test_closing_the_root_ends_compute_and_its_readers(derive):
    @derive()
    async def hung(ctx):
        await trio.sleep_forever()

    async def read(handle):
        with pytest.raises(trio.ClosedResourceError):
            await handle.get()

    async with trio.open_nursery() as nursery, opened(hung) as root:
        nursery.start_soon(read, root.handle(hung))
        await wait_all_tasks_blocked()


async def test_a_result_that_did_not_wait_for_an_input_is_stale_and_not_kept(
    autojump_clock, derive
):
    async def load(ctx):
        await trio.sleep(5)
        return 1

    slow = sa.State("slow", int, loader=load)

    @derive()
    async def hasty(ctx):
        with trio.move_on_after(1):
            return await ctx.get(slow)
        return 0

    async with opened(slow, hasty) as root:
        first = await root.handle(hasty).get()
        assert (first.value, first.status) == (0, sa.Status.STALE)
        with trio.fail_after(10):
            await root.handle(hasty).wait_for(lambda snapshot: snapshot.value == 1)


async def test_a_failing_source_gives_its_last_known_value_or_a_fault(autojump_clock, derive):
    async def load(ctx):
        if ctx.previous.revision:
            raise OSError("down")
        return 1

    rate = sa.State("rate", int, loader=load, freshness=sa.Freshness(10, 10))

    @derive()
    async def same(ctx):
        return await ctx.get(rate)

    async with opened(rate, same) as root:
        handle = root.handle(same)
        await handle.get()
        for _ in range(2):
            await trio.sleep(6)
            await handle.get()
            await settle(root)
        assert ((stale := await handle.get()).status, stale.value) == (sa.Status.STALE, 1)
        await trio.sleep(10)
        assert "OSError: down" in (await handle.get()).error.message


async def test_a_stream_of_invalidations_hangs_no_reader(autojump_clock, derive):
    async def load(ctx):
        await ctx.root.handle(rate).invalidate()
        return 1

    rate = sa.State("rate", int, loader=load)

    @derive()
    async def same(ctx):
        return await ctx.get(rate)

    async with opened(rate, same) as root:
        found = await root.handle(same).get()
        assert (found.value, found.status) == (1, sa.Status.STALE)


async def test_a_cycle_raises_for_every_reader_until_a_value_breaks_it(provider, derive):
    @derive(partitioned=True)
    async def ring(ctx):
        onward = await or_else(0, ctx.get(number, ctx.partition))
        try:
            return onward and 1 + await ctx.get(ring, f"{onward}")
        except sa.LoaderCycleError:
            return -1

    async def read(name):
        with pytest.raises(sa.LoaderCycleError) as raised:
            await root.handle(ring, name).get()
        return str(raised.value)

    async with opened(ring, provider=provider) as root:
        await put(root, **{"1": 2, "2": 3, "3": 1})
        messages = await together(*(partial(read, name) for name in "123"))
        assert " -> ".join(f"app:ring['{name}']" for name in "1231") in messages[0]
        await put(root, **{"3": 4})
        assert await value(root, ring, "1") == 3
        await put(root, **{"4": 4})
        assert "ring['4'] -> app:ring['4']" in await read("1")


async def test_a_cycle_through_a_handle_or_a_loader_is_noticed(autojump_clock, derive):
    @derive()
    async def selfish(ctx):
        return await value(root, selfish)

    async def load(ctx):
        return await value(ctx.root, via_loader)

    loaded = sa.State("loaded", int, loader=load)

    @derive()
    async def via_loader(ctx):
        return await ctx.get(loaded)

    for first in (selfish, via_loader, loaded):
        async with opened(selfish, loaded, via_loader) as root:
            with trio.fail_after(1):
                assert "LoaderCycleError" in str((await root.handle(first).get()).error)


async def test_endless_nesting_is_refused(derive):
    @derive(partitioned=True)
    async def count(ctx):
        return (n := int(ctx.partition)) and 1 + await ctx.get(count, f"{n - 1}")

    async with opened(count) as root:
        assert await value(root, count, "49") == 49
        with pytest.raises(RecursionError, match="more than 50 deep"):
            await value(root, count, "-1")


async def test_a_loader_may_read_a_derived_state_that_needs_its_only_place(autojump_clock, derive):
    async def load(ctx):
        return 1 if ctx.partition == "base" else 1 + await value(ctx.root, base)

    rate = sa.State(
        "rate", int, partitioned=True, loader=load, refresh=sa.Refresh(max_concurrent=1)
    )

    @derive()
    async def base(ctx):
        return await ctx.get(rate, "base")

    async with opened(rate, base) as root:
        with trio.fail_after(1):
            assert await value(root, rate, "other") == 2


async def test_a_missing_input_that_is_read_in_a_nursery_is_no_failure_of_compute(derive, caplog):
    @derive()
    async def total(ctx):
        return sum(await together(*(partial(ctx.get, number, name) for name in "abc")))

    async with opened(total) as root:
        await put(root, a=1)
        for _ in range(3):
            assert (await root.handle(total).get()).error.type == "StateUnavailableError"
        assert (derive.calls["total"], caplog.text) == (1, "")
        await put(root, b=2, c=3)
        assert await value(root, total) == 6


async def test_a_secret_stays_out_of_the_fault_of_a_result_that_rests_on_it(derive, caplog):
    token = sa.State("token", str, sensitive=True)

    @derive(str)
    async def inner(ctx):
        raise ValueError(await ctx.get(token))

    @derive(str)
    async def outer(ctx):
        return await ctx.get(inner)

    async with opened(token, inner, outer) as root:
        await root.handle(token).set("hunter2")
        shown = await root.handle(outer).get()
        with pytest.raises(sa.StateUnavailableError) as caught:
            _ = shown.value
        assert "hunter2" not in f"{shown!r} {caught.value} {caplog.text} {await root.health()!r}"

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import (
    Call,
    Note,
    Poison,
    World,
    calling,
    doing,
    inbox,
    inboxes,
    notes,
    queue_cells,
    until,
)
from tests.living.domain import opened


@attrs.frozen
class Other:
    text: str


async def test_effects_run_in_order_and_their_results_are_applied(provider):
    world = World()
    async with opened(provider, world.state, deps="deps") as root:
        await root.handle(world.state, "a").update(calling("1", "2"))
        await root.handle(world.state, "a").update(calling("3"))
        await settle(root)
        assert await notes(root, "a", world.state) == ("1", "2", "3")
        assert (world.texts, world.most_running) == (["1", "2", "3"], 1)
        contexts = [ctx for _, ctx in world.calls]
        assert {(c.attempt, c.partition, c.deps, c.root) for c in contexts} == {
            (1, "a", "deps", root)
        }
        assert len({ctx.id for ctx in contexts}) == 3
        assert await queue_cells(provider) == []


async def test_an_effect_runs_only_after_its_commit():
    world, provider = World(), FaultyProvider(sa.MemoryProvider())
    async with opened(provider, world.state) as root:
        provider.fail("write")
        with pytest.raises(sa.ProviderError):
            await root.handle(world.state, "a").update(calling("refused"))
        pause = provider.pause("write")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(world.state, "a").update, calling("stored"))
            await wait_all_tasks_blocked()
            assert world.texts == []
            pause.resume()
        await settle(root)
        assert world.texts == ["stored"]


@pytest.mark.parametrize(("partitions", "seconds"), [(100, 2), (250, 6)])
async def test_partitions_run_their_effects_at_once_up_to_the_limit(
    autojump_clock, partitions, seconds
):
    async def slow(effect, ctx):
        await trio.sleep(2)

    state = inboxes(effects={Call: slow})
    async with opened(sa.MemoryProvider(), state) as root:
        for n in range(partitions):
            await root.handle(state, str(n)).update(calling("x"))
        await settle(root)
        assert trio.current_time() == pytest.approx(seconds)


async def test_a_hung_or_failing_effect_holds_up_only_its_own_partitions_effects(provider):
    world = World()
    answer = world.hang("hung")
    world.failing.add("failing")
    async with opened(provider, world.state) as root:
        hung, failing, free = (root.handle(world.state, name) for name in ("h", "f", "free"))
        await hung.update(calling("hung", "behind"))
        await failing.update(calling("failing", "behind"))
        await free.update(calling("free"))
        await hung.send(Note("message"))
        await free.wait_for(lambda seen: seen.value == ("free",))
        await hung.wait_for(lambda seen: seen.value == ("message",))
        assert "behind" not in world.texts
        answer.set()
        await hung.wait_for(lambda seen: seen.value == ("message", "hung", "behind"))


async def test_one_class_at_its_limit_does_not_hold_up_another(storage):
    world = World()
    world.hang("hung")
    effects = {Call: sa.Effect(world.handle, max_concurrent=2), Other: world.handle}
    state, producer = (
        inboxes(effects=effects),
        inboxes(reducers={Call: lambda v, c: calling(c.text)(v)}),
    )
    async with opened(storage.provider(), producer) as root:
        await root.dispatch_many(producer, [(str(n), Call("hung")) for n in range(700)])
        for name in "abc":
            await root.handle(producer, name).update(doing(effects=[Other("1"), Other("2")]))
    async with opened(storage.provider(), state) as root:
        for name in "abc":
            await root.handle(state, name).wait_for(lambda seen: seen.value == ("1", "2"))
        await until(lambda: world.texts.count("hung") >= 2)
        assert world.texts.count("hung") == 2


async def test_effects_of_several_classes_keep_their_order(provider):
    world = World()
    state = inboxes(effects={Call: world.handle, Other: world.handle})
    async with opened(provider, state) as root:
        handle = root.handle(state, "a")
        await handle.update(doing(effects=[Call("1"), Other("2"), Call("3")]))
        await handle.update(doing(effects=[Other("4")]))
        await handle.wait_for(lambda seen: len(seen.value) == 4)
        assert (handle.cached.value, world.most_running) == (("1", "2", "3", "4"), 1)


async def test_a_failure_is_retried_with_backoff_under_the_same_id(storage, mock_clock):
    world = World()
    world.failing.add("x")
    async with opened(storage.provider(), world.state) as root:
        await root.handle(world.state, "a").update(calling("x", "next"))
        for attempts, pause in (1, 0.7), (1, 0.3), (2, 2), (3, 0):
            await settle(root)
            (stuck,) = await root.stuck()
            assert (stuck.attempts, stuck.parked, stuck.kind) == (attempts, False, "effect")
            mock_clock.jump(pause)
        assert stuck.error == sa.Fault("OSError", "x is down")
        assert "is failing: OSError: x is down" in (await root.health()).problems[0].error
    world.failing.clear()
    async with opened(provider := storage.provider(), world.state) as root:
        assert await root.retry(stuck.id)
        await settle(root)
        assert await notes(root, "a", world.state) == ("x", "next")
        assert [(ctx.id, ctx.attempt) for _, ctx in world.calls[:4]] == [
            (stuck.id, attempt) for attempt in (1, 2, 3, 4)
        ]
        assert (await queue_cells(provider), (await root.health()).ok) == ([], True)


async def test_after_its_attempts_on_failure_gives_the_command(autojump_clock):
    world = World(timeout=5, attempts=2, on_failure=lambda e, fault: Note(f"{e.text} {fault.type}"))
    world.hang("x")
    async with opened(provider := sa.MemoryProvider(), world.state) as root:
        await root.handle(world.state, "a").update(calling("x", "next"))
        await trio.sleep(12)
        assert await notes(root, "a", world.state) == ("x TooSlowError", "next")
        assert (world.texts, await queue_cells(provider)) == (["x", "x", "next"], [])


async def test_without_on_failure_it_is_parked_until_it_is_retried_or_discarded(provider):
    world = World(attempts=1)
    world.failing |= {"x", "y"}
    async with opened(provider, world.state) as root:
        await root.handle(world.state, "a").update(calling("x", "y", "next"))
        await settle(root)
        x, y = await root.stuck()
        assert (x.parked, x.attempts, await notes(root, "a", world.state)) == (True, 1, ("next",))
        world.failing.clear()
        await root.retry(x.id)
        await root.discard(y.id)
        await settle(root)
        assert await notes(root, "a", world.state) == ("next", "x")
        assert (world.calls[-1][1].id, await queue_cells(provider)) == (x.id, [])


async def test_discarding_a_failing_effect_lets_the_next_one_run(provider):
    world = World()
    world.failing.add("x")
    async with opened(provider, world.state) as root:
        await root.handle(world.state, "a").update(calling("x", "next"))
        await settle(root)
        await root.discard((await root.stuck())[0].id)
        await root.handle(world.state, "a").wait_for(lambda seen: seen.value == ("next",))


def refuse(effect, fault):
    raise LookupError("no plan")


@pytest.mark.parametrize(
    ("result", "kind", "error"),
    [
        (Poison(), "message", "ValueError"),
        (Other("no reducer"), "effect", "TypeError"),
        (Note(1), "effect", "InvalidValueError"),
        (OSError(), "effect", "LookupError"),
    ],
)
async def test_a_result_that_cannot_be_applied_is_parked_without_another_call(
    provider, result, kind, error
):
    calls = []

    async def handler(effect, ctx):
        calls.append(ctx.id)
        if isinstance(result, Exception):
            raise result
        return result

    state = inboxes(effects={Call: sa.Effect(handler, attempts=1, on_failure=refuse)})
    async with opened(provider, state) as root:
        await root.handle(state, "a").update(calling("x"))
        await settle(root)
        (stuck,) = await root.stuck()
        assert (stuck.kind, stuck.parked, stuck.error.type, [stuck.id]) == (
            kind,
            True,
            error,
            calls,
        )
        assert len(await queue_cells(provider)) == 1


@pytest.mark.parametrize("trouble", ["outage", "lost", "lost and undone"])
async def test_a_result_is_kept_through_storage_trouble_and_applied_once(autojump_clock, trouble):
    world, provider = World(), FaultyProvider(sa.MemoryProvider())
    answer = world.hang("x")
    async with opened(provider, world.state) as root:
        await root.handle(world.state, "a").update(calling("x"))
        await wait_all_tasks_blocked()
        if trouble == "outage":
            provider.fail("write", times=10)
        else:
            provider.lose_answer(committed=trouble == "lost")
        answer.set()
        await trio.sleep(120)
        assert (world.texts, await notes(root, "a", world.state)) == (["x"], ("x",))
        assert (await root.health()).ok


async def test_erasing_drops_waiting_effects_and_the_result_of_a_running_one(provider):
    world = World()
    answer = world.hang("running")
    async with opened(provider, world.state) as root:
        await root.handle(world.state, "a").update(calling("running", "waiting"))
        await until(lambda: world.running)
        await root.handle(world.state, "a").erase()
        answer.set()
        await settle(root)
        assert (world.texts, await notes(root, "a", world.state)) == (["running"], ())
        assert await queue_cells(provider) == []


async def test_closing_cancels_a_handler_and_leaves_its_effect_free_for_the_next_root(
    storage, mock_clock
):
    world = World(attempts=1)
    world.hang("x")
    async with opened(storage.provider(), world.state) as root:
        await root.handle(world.state, "a").update(calling("x"))
        while not world.running:
            await wait_all_tasks_blocked(0.001)
    world.hanging.clear()
    async with opened(storage.provider(), world.state) as root:
        await settle(root)
        assert await notes(root, "a", world.state) == ("x",)
        first, second = (ctx for _, ctx in world.calls)
        assert (first.id, first.attempt) == (second.id, second.attempt)


async def test_effects_spread_over_the_processes_that_declare_them_and_run_in_only_one(shared):
    worlds = World(max_concurrent=3), World(max_concurrent=3)
    answers = [world.hang("x") for world in worlds]
    async with (
        opened(shared.provider(), worlds[0].state) as one,
        opened(shared.provider(), worlds[1].state) as other,
        opened(shared.provider(), inbox) as producer,
    ):
        for n in range(10):
            await producer.handle(inbox, str(n)).update(calling("x", "y"))
        await until(lambda: [world.running for world in worlds] == [3, 3])
        for answer in answers:
            answer.set()
        for n in range(10):
            await producer.handle(inbox, str(n)).wait_for(lambda seen: len(seen.value) == 2)
        await settle(one)
        await settle(other)
        ids = [ctx.id for world in worlds for _, ctx in world.calls]
        assert len(ids) == len(set(ids)) == 20
        assert {await notes(producer, str(n)) for n in range(10)} == {("x", "y")}


async def test_an_effect_of_a_process_that_is_cut_off_moves_and_is_applied_once(
    tmp_path, autojump_clock
):
    autojump_clock.autojump_threshold = 0.01
    cut_off, heir = World(timeout=600), World()
    cut_off.hang("x")
    provider = FaultyProvider(sa.SQLiteProvider(tmp_path / "ledger.db"))
    async with opened(provider, cut_off.state) as one:
        await one.handle(cut_off.state, "a").update(calling("x"))
        await until(lambda: cut_off.running)
        async with opened(sa.SQLiteProvider(tmp_path / "ledger.db"), heir.state) as other:
            await trio.sleep(12)
            assert heir.texts == []
            provider.fail("write", times=None)
            await until(lambda: heir.texts and not cut_off.running, 60)
            provider.heal()
            await settle(other)
            await settle(one)
            assert await notes(other, "a", heir.state) == ("x",)
            assert heir.calls[0][1].id == cut_off.calls[0][1].id


async def test_an_effect_without_a_handler_is_refused_unless_it_is_left_to_others(mock_clock):
    world = World()
    leaving = inboxes("leaving", effects={Call: world.handle, Other: None})
    async with opened(sa.MemoryProvider(), world.state, leaving) as root:
        with pytest.raises(TypeError, match="inbox has no handler for the effect Other"):
            await root.handle(world.state, "a").update(doing(effects=[Other("x")]))
        with pytest.raises(sa.InvalidValueError, match=r"The effect Call of app:inbox.*text"):
            await root.handle(world.state, "a").update(calling(1))
        assert await root.partitions(world.state) == []
        await root.handle(leaving, "a").update(doing(effects=[Other("x")]))
        mock_clock.jump(61)
        assert "No process has taken the effect Other" in (await root.health()).problems[0].error


async def test_a_producer_is_healthy_while_its_workers_are_only_behind(mock_clock):
    provider = sa.MemoryProvider()
    async with opened(provider, World().state):
        pass
    async with opened(provider, inbox) as root:
        await root.handle(inbox, "a").update(calling("x"))
        mock_clock.jump(600)
        assert (await root.health()).ok


@pytest.mark.parametrize(
    ("declare", "text"),
    [
        (lambda: sa.Effect(print, timeout=0), "Effect.timeout must be more than 0"),
        (lambda: sa.Effect(print, attempts=0), "Effect.attempts"),
        (lambda: sa.Effect(print, max_concurrent=0), "Effect.max_concurrent"),
        (lambda: sa.Effect(print, on_failure=print), "give attempts"),
        (lambda: sa.Effect(print, attempts=1, on_failure=trio.sleep), "plain def"),
        (lambda: inboxes(effects={"Call": print}), "keys of effects are classes"),
        (lambda: inboxes(effects={Call: 1}), "handler for Call"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, text):
    with pytest.raises(sa.DeclarationError, match=text):
        declare()

"""Messages and effects where an answer is lost, a process is late, or code or a cell is bad."""

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._model.records import Cell
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import (
    REDUCERS,
    Call,
    Note,
    Poison,
    World,
    calling,
    inbox,
    inboxes,
    notes,
    queue_cells,
    until,
)
from tests.living.domain import opened


@pytest.mark.parametrize("plans", [False, True])
async def test_a_send_whose_answer_is_lost_is_not_stored_again(shared, plans):
    provider = FaultyProvider(shared.provider())
    provider.takes_plans &= plans
    async with (
        opened(provider, inbox) as sender,
        opened(shared.provider(), inbox) as other,
        trio.open_nursery() as nursery,
    ):
        provider.lose_answer()
        next_write = provider.pause("write")
        nursery.start_soon(sender.handle(inbox, "a").send, Note("x"))
        await next_write.reached.wait()
        await settle(other)
        assert await notes(other) == ("x",)
        next_write.resume()
        await until(lambda: not nursery.child_tasks)
        await settle(sender)
        assert await notes(other) == ("x",)


async def test_a_send_that_may_be_stored_does_not_claim_to_have_failed(autojump_clock):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, inbox) as root:
        provider.lose_answer()
        provider.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError):
            await root.handle(inbox, "a").send(Note("x"))
        provider.heal()
        await trio.sleep(60)
        assert await notes(root) == ("x",)


@pytest.mark.parametrize("mend", ["retry", "discard"])
async def test_mending_survives_a_lost_answer(autojump_clock, mend):
    world, provider = World(attempts=1), FaultyProvider(sa.MemoryProvider())
    world.failing.add("x")
    async with opened(provider, world.state) as root:
        await root.handle(world.state, "a").update(calling("x"))
        await settle(root)
        (parked,) = await root.stuck()
        world.failing.clear()
        provider.lose_answer()
        assert await getattr(root, mend)(parked.id)
        await trio.sleep(1)
        assert await notes(root, "a", world.state) == (("x",) if mend == "retry" else ())


async def test_hung_effects_beyond_the_lanes_in_memory_leave_room_for_another(
    monkeypatch, autojump_clock
):
    monkeypatch.setattr("statesman_actors._runtime.mail.lanes._MOST_WANTED", 8)
    monkeypatch.setattr("statesman_actors._runtime.mail.lanes._AT_ONCE", 4)
    world = World(timeout=600)
    world.hang("hung")
    async with opened(sa.MemoryProvider(), world.state) as root:
        for name in "abcdefgh":
            for text in ("hung", "behind"):
                await root.handle(world.state, name).update(calling(text))
                await wait_all_tasks_blocked()
        await root.handle(world.state, "z").update(calling("free"))
        for _ in range(500):  # no sleep would end while the runtime spins
            await trio.lowlevel.checkpoint()
        assert "free" in world.texts


async def test_a_late_result_also_ends_the_failures_of_the_process_that_took_over(
    tmp_path, mock_clock
):
    late, heir = World(timeout=600), World()
    heir.failing.add("x")
    provider = FaultyProvider(sa.SQLiteProvider(tmp_path / "ledger.db"))
    async with opened(provider, late.state) as one:
        await one.handle(late.state, "a").update(calling("x"))
        held = provider.pause("write", skip=1)  # the result's, after that of the lease
        await held.reached.wait()
        assert late.texts == ["x"]
        mock_clock.jump(6)
        async with opened(sa.SQLiteProvider(tmp_path / "ledger.db"), heir.state) as other:
            await settle(other)
            assert len(await other.stuck()) == 1
        held.resume()
        await settle(one)
        assert await notes(one, "a", late.state) == ("x",)
        assert await queue_cells(provider) == []


async def test_a_damaged_delayed_message_holds_up_no_other(autojump_clock):
    provider = sa.MemoryProvider()
    async with opened(provider, inbox) as root:
        await root.handle(inbox, "a").send(Note("damaged"), after=1)
        (key,) = [key for key in await queue_cells(provider) if key.startswith("delayed")]
        await provider.write(lambda tx: tx.put([Cell(key, "{")]))
        await root.handle(inbox, "b").send(Note("sound"), after=2)
        await trio.sleep(3)
        assert await notes(root, "b") == ("sound",)
        (parked,) = await root.stuck()
        assert "damaged" in parked.error.message
        assert not (await root.health()).ok
        with pytest.raises(ValueError, match="Discard it"):
            await root.retry(parked.id)
        assert await root.discard(parked.id)
        assert await queue_cells(provider) == []


def leave(*_):
    raise SystemExit("stop")


async def test_a_reducer_that_exits_parks_its_message(autojump_clock):
    state = inboxes(reducers={**REDUCERS, Poison: lambda value, command: leave()})
    async with opened(sa.MemoryProvider(), state) as root:
        await root.handle(state, "a").send(Poison())
        await root.handle(state, "a").send(Note("next"))
        await settle(root)
        assert await notes(root, "a", state) == ("next",)
        assert [each.error.type for each in await root.stuck()] == ["SystemExit"]


async def test_an_on_failure_that_exits_parks_its_effect(autojump_clock):
    world = World(attempts=1, on_failure=leave)
    world.failing.add("x")
    async with opened(sa.MemoryProvider(), world.state) as root:
        await root.handle(world.state, "a").update(calling("x"))
        await settle(root)
        assert [(each.parked, each.error.type) for each in await root.stuck()] == [
            (True, "SystemExit")
        ]


@pytest.mark.parametrize("annotation", ["NotDefined", complex, str])
async def test_an_effect_whose_class_cannot_be_built_here_waits(autojump_clock, annotation):
    def refuse(*_):
        raise RuntimeError("not in this version")

    field = attrs.field(type=annotation, validator=refuse)
    world, provider = World(), sa.MemoryProvider()
    other = inboxes(effects={attrs.make_class(Call.__name__, {"text": field}): world.handle})
    async with opened(provider, inbox) as root:
        await root.handle(inbox, "a").update(calling("x"))
    async with opened(provider, other) as root:
        await trio.sleep(1)
        assert not (await root.health()).ok
    async with opened(provider, world.state) as root:
        await settle(root)
        assert await notes(root, "a", world.state) == ("x",)


async def test_a_new_single_writer_finds_what_was_sent_just_before_its_claim(shared):
    async def take_over():
        async with opened(provider, inbox) as root:
            await settle(root)
            assert await notes(root) == ("x",)

    provider = FaultyProvider(shared.provider(single_writer=True))
    claim = provider.pause("write")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(take_over)
        await claim.reached.wait()
        old = FaultyProvider(shared.provider(single_writer=True))
        async with opened(old, inbox) as root:
            old.fail("write", skip=1, times=None)  # so it stores the message, and applies nothing
            await root.handle(inbox, "a").send(Note("x"))
        claim.resume()

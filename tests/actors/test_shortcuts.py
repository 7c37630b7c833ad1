"""Messages that are delivered from memory, and effects that follow each other under one lease."""

import contextvars

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import (
    REDUCERS,
    Call,
    Note,
    World,
    calling,
    doing,
    inbox,
    inboxes,
    noted,
    notes,
    queue_cells,
    until,
)
from tests.living.domain import opened


@attrs.frozen
class Novel:
    text: str


async def test_a_roots_own_message_is_delivered_without_a_read(autojump_clock):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, inbox) as root:
        receiver = root.handle(inbox, "a")
        await receiver.dispatch(Note("1"))
        await trio.sleep(1)
        pause = provider.pause("read")
        await receiver.send(Note("2"))
        await trio.sleep(1)
        assert receiver.cached.value == ("1", "2")
        pause.resume()


async def test_a_roots_own_message_waits_behind_one_that_it_has_not_seen(shared):
    def not_yet(notes, command):
        raise sa.SchemaError("it is left in its lane")

    newer, unable = (inboxes(reducers={**REDUCERS, Novel: each}) for each in (noted, not_yet))
    sender = sa.State("sender", int, initial=0)
    async with opened(shared.provider(), inbox, sender) as root:
        await root.handle(inbox, "a").dispatch(Note("0"))
        async with opened(shared.provider(), unable, sender) as brief:
            await brief.handle(sender).update(doing(send=[sa.Send(unable, "a", Novel("1"))]))
        await root.handle(sender).update(doing(send=[sa.Send(inbox, "a", Note("2"))]))
        await settle(root)
        assert await notes(root) == ("0",)
    async with opened(shared.provider(), newer) as root:
        await settle(root)
        assert await notes(root, "a", newer) == ("0", "1", "2")


async def test_effects_in_a_row_take_one_commit_each(shared):
    world = World()
    async with opened(provider := shared.provider(), world.state) as root:
        await root.handle(world.state, "a").update(calling(*map(str, range(20))))
        before = root.statistics().batches
        await settle(root)
        assert await notes(root, "a", world.state) == tuple(map(str, range(20)))
        assert provider.takes_plans or root.statistics().batches - before < 25
        assert await queue_cells(provider) == []


async def test_the_lease_is_held_for_a_later_effect_of_a_row(shared):
    world = World()
    answer = world.hang("2")
    async with opened(provider := shared.provider(), world.state) as root:
        await root.handle(world.state, "a").update(calling("1", "2"))
        await until(lambda: "2" in world.texts)
        assert sum(key.startswith("lease") for key in await queue_cells(provider)) == 1
        answer.set()
        await settle(root)
        assert world.texts == ["1", "2"]


@pytest.mark.parametrize("most", [1, 2])
async def test_long_rows_of_effects_leave_room_for_another_partition(autojump_clock, most):
    world = World(max_concurrent=most)
    async with opened(sa.MemoryProvider(), world.state) as root:
        for n in range(most):
            await root.handle(world.state, str(n)).update(calling(*["long"] * 100))
        await root.handle(world.state, "late").update(calling("late"))
        await settle(root)
        assert world.texts.index("late") < 20


async def test_a_handlers_context_variables_reach_no_reducer_and_no_later_handler(provider):
    variable = contextvars.ContextVar("variable", default="unset")

    async def handle(effect, ctx):
        seen = variable.get()
        variable.set(effect.text)
        return Note(seen)

    reducers = {Note: lambda notes, note: (*notes, note.text, variable.get())}
    state = inboxes(reducers=reducers, effects={Call: handle})
    async with opened(provider, state) as root:
        await root.handle(state, "a").update(calling("1", "2", "3"))
        await settle(root)
        assert await notes(root, "a", state) == ("unset",) * 6


async def test_each_effect_of_a_row_has_its_whole_timeout(autojump_clock):
    async def handle(effect, ctx):
        await trio.sleep(float(effect.text))
        return Note(effect.text)

    how = sa.Effect(handle, timeout=3, attempts=1, on_failure=lambda *_: Note("late"))
    state = inboxes(effects={Call: how})
    async with opened(sa.MemoryProvider(), state) as root:
        await root.handle(state, "a").update(calling("2", "2", "9", "2"))
        await settle(root)
        assert await notes(root, "a", state) == ("2", "2", "late", "2")
        assert trio.current_time() == pytest.approx(9)


async def test_a_row_stops_at_an_erasure_in_the_commit_that_ends_an_effect():
    world, provider = World(), FaultyProvider(sa.MemoryProvider())
    answer = world.hang("1")
    async with opened(provider, world.state) as root:
        handle = root.handle(world.state, "a")
        await handle.update(calling("1", "2"))
        await wait_all_tasks_blocked()
        pause = provider.pause("write")
        async with trio.open_nursery() as nursery:
            # The result and the erasure wait in the mailbox behind this write, and share a commit.
            nursery.start_soon(handle.dispatch, Note("x"))
            await wait_all_tasks_blocked()
            answer.set()
            await wait_all_tasks_blocked()
            nursery.start_soon(handle.erase)
            await wait_all_tasks_blocked()
            pause.resume()
        await settle(root)
        assert world.texts == ["1"]


async def test_a_row_does_not_go_on_under_a_lease_that_was_taken_over(tmp_path, autojump_clock):
    autojump_clock.autojump_threshold = 0.01
    slow, heir = World(timeout=600), World(timeout=600)
    provider = FaultyProvider(sa.SQLiteProvider(tmp_path / "ledger.db"))
    answer, _ = slow.hang("1"), heir.hang("1")
    async with opened(provider, slow.state) as one:
        await one.handle(slow.state, "a").update(calling("1", "2"))
        await until(lambda: slow.running)
        pause = provider.pause("write")
        answer.set()
        async with opened(sa.SQLiteProvider(tmp_path / "ledger.db"), heir.state):
            await until(lambda: heir.running, 60)
            pause.resume()
            await one.handle(slow.state, "a").wait_for(lambda seen: seen.value == ("1",))
            await trio.sleep(0.1)
            assert slow.texts == ["1"]

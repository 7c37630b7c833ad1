"""Several deadlines in one value, and many timers at one moment."""

from datetime import datetime

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Alarm, after, alarms, opened


@attrs.define
class Agenda:
    pending: list[datetime]
    done: int = 0


def earliest(agenda):
    return min(agenda.pending, default=None)


def copying(agenda):
    return Agenda(sorted(agenda.pending)[1:], agenda.done + 1)


def in_place(agenda):
    agenda.pending.remove(earliest(agenda))
    agenda.done += 1
    return agenda


def agendas(fire, **options):
    return sa.State("agenda", Agenda, timer=sa.Timer(earliest, fire), **options)


@pytest.mark.parametrize("fire", [copying, in_place])
@pytest.mark.parametrize("count", [2, 100])
async def test_equal_deadlines_all_fire_and_so_does_the_next(provider, mock_clock, fire, count):
    state = agendas(fire)
    async with opened(provider, state) as root:
        await root.handle(state).set(Agenda([after(root, 1)] * count + [after(root, 9)] * 2))
        for seconds, done in ((2, count), (8, count + 2)):
            mock_clock.jump(seconds)
            await settle(root)
            head = await root.handle(state).get()
            assert (head.value.done, head.revision) == (done, done + 1)


async def test_a_thousand_equal_deadlines_fire_with_one_trial_run():
    calls = []
    state = agendas(lambda agenda: calls.append(1) or in_place(agenda))
    async with opened(sa.MemoryProvider(), state) as root:
        await root.handle(state).set(Agenda([root.now()] * 1000))
        await settle(root)
        assert (await root.handle(state).get()).value == Agenda([], 1000)
    assert len(calls) < 2100


async def test_equal_deadlines_go_on_through_other_writes_and_a_restart(storage, mock_clock):
    def stalling(agenda):
        return 1 / 0 if agenda.done == 2 else copying(agenda)

    state = agendas(stalling)
    async with opened(storage.provider(), state) as root:
        await root.handle(state).set(Agenda([root.now()] * 5))
        await settle(root)
        assert (await root.handle(state).update(lambda agenda: agenda)).value.done == 2
        assert [problem.kind for problem in (await root.health()).problems] == ["timer"]
    state = agendas(copying)
    async with opened(storage.provider(), state) as root:
        await settle(root)
        assert (await root.handle(state).get()).value == Agenda([], 5)


def counting(agenda):
    agenda.done += 1
    return agenda


NEVER_MOVING = {
    "counts": counting,
    "marks": lambda agenda: Agenda(agenda.pending, 1),
    "toggles": lambda agenda: Agenda(agenda.pending, 1 - agenda.done),
    "grows": lambda agenda: Agenda([*agenda.pending, agenda.pending[0]], agenda.done + 1),
}


@pytest.mark.parametrize("fire", NEVER_MOVING)
async def test_a_fire_that_never_moves_its_deadline_commits_once(fire):
    state = agendas(NEVER_MOVING[fire])
    async with opened(sa.MemoryProvider(), state) as root:
        await root.handle(state).set(Agenda([root.now()]))
        await settle(root)
        head = await root.handle(state).get()
        assert (head.value.done, head.revision, (await root.health()).ok) == (1, 2, True)


async def test_states_take_turns(provider, mock_clock):
    fired, alarm = [], alarms(lambda value: fired.append("many") or Alarm())
    urgent = sa.State(
        "urgent", Alarm, timer=sa.Timer(lambda v: v.at, lambda v: fired.append("one") or Alarm())
    )
    async with opened(provider, alarm, urgent) as root:
        due = Alarm(after(root, 60))
        await root.dispatch_many(alarm, [(str(n), due) for n in range(3000)])
        await root.handle(urgent).set(due)
        mock_clock.jump(61)
        await trio.lowlevel.checkpoint()
        await settle(root)
    assert len(fired) == 3001
    assert fired.index("one") < 1500

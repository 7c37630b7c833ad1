"""Several timers on one state, each with its own deadline."""

import io
from datetime import UTC, datetime, timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.ledger.test_verify import execute
from tests.living.devices import DEPLOYS, OFFLINE, REPORT, Device, counts, devices, touch
from tests.living.domain import Add, account, after, background, opened

both = DEPLOYS["both"]


async def cells(provider, kind):
    return await provider.read(lambda tx: tx.scan(kind + "\t", None, 10_000))


async def test_each_fires_once_at_its_own_deadline(provider, autojump_clock):
    async with opened(provider, both, idle_timeout=1) as root:
        a, value = root.handle(both, "a"), Device(after(root, 9), after(root, 5))
        await a.set(value)
        await trio.sleep(20)
        offline, report, _ = await a.history()
        assert (report.value.offline, report.value.reports) == (0, 1)
        for fired, deadline in (report, value.report_at), (offline, value.offline_at):
            assert timedelta(0) <= fired.committed_at - deadline < timedelta(milliseconds=1)
        await a.update(touch)
        await root.invalidate(both)
        await settle(root)
        assert (await counts(root, both), root.statistics().timers_fired) == ((1, 1), 2)
        assert await cells(provider, "entry") == await cells(provider, "ranks") == []


async def test_overdue_timers_fire_in_order_of_time_then_of_declaration(storage, mock_clock):
    async with opened(storage.provider(), both) as root:
        await root.handle(both, "a").set(Device(after(root, 9), after(root, 5)))
        await root.handle(both, "b").set(Device(after(root, 7), after(root, 7)))
        await root.handle(both, "c").set(Device(datetime(1, 1, 2, tzinfo=UTC)))
    mock_clock.jump(10)
    async with opened(storage.provider(), both) as root:
        await settle(root)
        firsts = [(await root.handle(both, name).history())[1].value for name in "ab"]
        assert [(first.offline, first.reports) for first in firsts] == [(0, 1), (1, 0)]
        assert [await counts(root, both, name) for name in "abc"] == [(1, 1), (1, 1), (1, 0)]


async def test_a_deadline_that_has_passed_fires_promptly_after_a_write(provider, autojump_clock):
    async with opened(provider, both) as root:
        await trio.sleep(0.01)
        await root.handle(both, "a").set(Device(root.now()))
        await trio.sleep(0.06)
        assert await counts(root, both) == (1, 0)


async def test_moving_one_deadline_leaves_the_other_and_arms_it_again(provider, autojump_clock):
    async with opened(provider, both) as root:
        a, start = root.handle(both, "a"), root.now()
        await a.set(Device(start, start))
        await settle(root)
        await a.update(lambda d: attrs.evolve(d, offline_at=None))
        await a.update(lambda d: attrs.evolve(d, offline_at=start))
        await settle(root)
        assert await counts(root, both) == (2, 1)
        for _ in range(5):
            await a.update(lambda d: attrs.evolve(d, offline_at=after(root, 2)))
            await trio.sleep(1)
        assert await counts(root, both) == (2, 1)
        assert len(await cells(provider, "entry")) == 1
        await trio.sleep(1.1)
        assert await counts(root, both) == (3, 1)


async def test_equal_deadlines_within_a_named_timer_all_fire(provider, mock_clock):
    first = sa.Timer(lambda times: times[0] if times else None, lambda times: times[1:])
    state = sa.State("agenda", tuple[datetime, ...], timer={"first": first})
    async with opened(provider, state) as root:
        await root.handle(state).set((root.now(),) * 5)
        await settle(root)
        assert (await root.handle(state).get()).value == ()


async def test_a_fire_that_raises_holds_up_no_timer_of_its_partition(provider, autojump_clock):
    jammed = [True]

    def fire(value):
        if jammed:
            raise ValueError("jammed")
        return OFFLINE.fire(value)

    state = devices({"offline": sa.Timer(OFFLINE.due, fire), "report": REPORT})
    async with opened(provider, state) as root:
        await root.handle(state, "a").set(Device(after(root, 1), after(root, 1)))
        await trio.sleep(1.1)
        assert await counts(root, state) == (0, 1)
        (problem,) = (await root.health()).problems
        assert (problem.kind, problem.subject) == ("timer", "app:device['a'] timer 'offline'")
        jammed.clear()
        await trio.sleep(3)
        assert (await counts(root, state), (await root.health()).problems) == ((1, 1), ())


async def test_a_named_timer_gets_a_context_and_may_return_a_step(provider, mock_clock):
    def report(value, ctx):
        later = attrs.evolve(value, report_at=ctx.now + timedelta(seconds=10))
        return sa.Step(later, send=[sa.Send(account, ctx.partition, Add(1))])

    def offline(value, ctx):
        return sa.Step(value, send=[sa.Send(account, ctx.partition, Add(100))])

    timers = {"offline": sa.Timer(OFFLINE.due, offline), "report": sa.Timer(REPORT.due, report)}
    state = devices(timers)
    async with opened(provider, state, account) as root:
        await root.handle(state, "a").set(Device(after(root, 1), after(root, 1)))
        for total in 101, 102:
            mock_clock.jump(1000)
            await settle(root)
            assert (await root.handle(account, "a").get()).value == total


async def test_a_due_that_raises_refuses_the_write(provider):
    async with opened(provider, both) as root:
        with pytest.raises(ValueError, match="zone"):
            await root.handle(both, "a").set(Device(None, datetime(2030, 1, 1)))


@pytest.mark.parametrize("timer", [{"": OFFLINE}, {"a\tb": OFFLINE}, {1: OFFLINE}, {"a": touch}])
def test_a_wrong_declaration_is_refused(timer):
    with pytest.raises(sa.DeclarationError, match="timer"):
        devices(timer)


@pytest.mark.parametrize("deploy", ["single", "both"])
async def test_revert_brings_back_what_had_fired_and_what_had_not(provider, mock_clock, deploy):
    state = DEPLOYS[deploy]
    async with opened(provider, state) as root:
        a = root.handle(state, "a")
        waiting = (await a.set(Device(after(root, 1)))).position
        mock_clock.jump(2)
        await settle(root)
        fired = (await a.get()).position
        await a.set(Device(root.now(), offline=50))
        await settle(root)
        for position in fired, waiting:
            await root.revert(state, to=position)
            await settle(root)
            assert await counts(root, state) == (1, 0)


async def test_a_restore_carries_waiting_and_served_deadlines(provider, mock_clock):
    file = io.BytesIO()
    async with opened(provider, both) as root:
        await root.handle(both, "a").set(Device(root.now(), after(root, 5)))
        await settle(root)
    await sa.export(provider, file)
    file.seek(0)
    await sa.restore(restored := sa.MemoryProvider(), file)
    mock_clock.jump(10)
    async with opened(restored, both) as root:
        await settle(root)
        assert await counts(root, both) == (1, 1)
    assert (await sa.verify(restored)).ok


async def test_erasing_removes_entries_with_no_code_for_the_timers(storage, mock_clock):
    async with opened(storage.provider(), both) as root:
        await root.handle(both, "a").set(Device(root.now(), after(root, 5)))
        await settle(root)
    async with opened(provider := storage.provider(), DEPLOYS["none"]) as root:
        assert len(await cells(provider, "entry")) == 1
        await root.handle(DEPLOYS["none"], "a").erase()
        assert await cells(provider, "entry") == await cells(provider, "ranks") == []
        assert {r.fired for r in await provider.read(lambda tx: tx.log(0, 99, 99))} == {None}


@pytest.mark.parametrize("meanwhile", ["erase", "move"])
async def test_a_catch_up_that_was_overtaken_stores_nothing_old(storage, mock_clock, meanwhile):
    none, slow = DEPLOYS["none"], FaultyProvider(storage.twin())
    async with opened(storage.twin(), none) as writer, opened(slow, both) as root:
        await settle(root)
        await writer.handle(none, "a").set(Device(after(root, 500)))
        pause = slow.pause("write")
        async with background() as nursery:
            nursery.start_soon(settle, root)
            await pause.reached.wait()
            if meanwhile == "erase":
                await writer.handle(none, "a").erase()
            else:
                await writer.handle(none, "a").set(Device(after(root, 5)))
                async with opened(storage.twin(), both) as quick:
                    await settle(quick)
            expected = await cells(slow, "entry")
            next_read = slow.pause("read")
            pause.resume()
            await next_read.reached.wait()
            async with opened(other := storage.twin(), none):
                assert await cells(other, "entry") == expected
            next_read.resume()


DAMAGE = {
    "DELETE FROM statesman_cells WHERE key LIKE 'entry%'": "an entry of it is missing",
    "DELETE FROM statesman_cells WHERE key LIKE 'ranks%'": "not among the entries",
    "UPDATE statesman_cells SET value = '\"b\"' WHERE key LIKE 'entry%'": "never written",
    "UPDATE statesman_cells SET value = '[]' WHERE key LIKE 'ranks%'": "wrong form",
    "UPDATE statesman_cells SET value = '{\"a\":[9,1]}' WHERE key LIKE 'listed%'": "outside",
    "UPDATE statesman_records SET fired = '[]'": "what its timers have fired for",
}


@pytest.mark.parametrize(("sql", "named"), DAMAGE.items(), ids=list(DAMAGE.values()))
async def test_verify_names_damaged_entries(shared, sql, named):
    async with opened(shared.provider(), both) as root:
        await root.handle(both, "a").set(Device(after(root, 500)))
        await settle(root)
    assert (await sa.verify(shared.provider())).ok
    execute(shared, sql)
    assert named in "\n".join((await sa.verify(shared.provider())).problems)


async def test_a_damaged_cursor_shows_in_health(shared):
    async with opened(shared.provider(), both) as root:
        await root.handle(both, "a").set(Device(after(root, 500)))
        await settle(root)
        execute(shared, "UPDATE statesman_cells SET value = '[]' WHERE key LIKE 'listed%'")
        await settle(root)
        assert [p.subject for p in (await root.health()).problems] == ["app:device"]
        execute(shared, "DELETE FROM statesman_cells WHERE key LIKE 'listed%'")
        await settle(root)
        assert (await root.health()).ok

"""Timers catch up on what code without them wrote, and forget nothing that has fired."""

import itertools

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.ledger.test_verify import execute
from tests.living.devices import DEPLOYS, OFFLINE, REPORT, Device, counts, devices, touch
from tests.living.domain import after, opened
from tests.living.test_named_timers import cells

none, single, both = DEPLOYS["none"], DEPLOYS["single"], DEPLOYS["both"]


@pytest.mark.parametrize("deploy", ["single", "both"])
async def test_an_added_timer_arms_stored_values_and_appends_nothing(storage, mock_clock, deploy):
    names, state = [f"p{n}" for n in range(1200)], DEPLOYS[deploy]
    provider = storage.provider(retention=sa.Retention(revisions=1))
    async with opened(provider, none) as root:
        for seconds in 1, 50:
            await root.dispatch_many(none, [(name, Device(after(root, seconds))) for name in names])
        await root.prune()
    async with opened(provider, state) as root:
        mock_clock.jump(10)
        await settle(root)
        assert (await provider.read(lambda tx: tx.tip())).position == 2 * len(names)
        mock_clock.jump(40)
        await settle(root)
        found = await root.get_many(state, names)
        assert {(s.value.offline, s.revision) for s in found.values()} == {(1, 3)}
        assert await cells(provider, "entry") == []


@pytest.mark.parametrize("deploy", ["single", "both"])
async def test_a_running_root_fires_what_a_writer_without_it_sets(shared, autojump_clock, deploy):
    state = DEPLOYS[deploy]
    async with opened(shared.provider(), state) as root, opened(shared.provider(), none) as old:
        await root.handle(state, "a").set(Device(after(root, 2)))
        await old.handle(none, "a").update(touch)
        await old.handle(none, "b").set(Device(after(root, 2)))
        await root.handle(state, "c").set(Device(after(root, 2)))
        await old.handle(none, "c").set(Device())
        await root.handle(state, "own").set(Device())
        await trio.sleep(2.1)
        assert [await counts(root, state, name) for name in "abc"] == [(1, 0), (1, 0), (0, 0)]
        await old.handle(none, "a").update(touch)
        await old.handle(none, "b").update(lambda d: attrs.evolve(d, offline_at=after(root, 1)))
        await trio.sleep(2)
        assert [await counts(root, state, name) for name in "ab"] == [(1, 0), (2, 0)]


@pytest.mark.parametrize("report_after", [1, 2])
async def test_every_order_of_deploys_fires_each_deadline_once(mock_clock, report_after):
    for deploys in itertools.product(DEPLOYS, repeat=3):
        provider = sa.MemoryProvider()
        for turn, deploy in enumerate(["none", *deploys, "both"]):
            async with opened(provider, state := DEPLOYS[deploy]) as root:
                a = root.handle(state, "a")
                if turn == 0:
                    await a.set(Device(after(root, 1), after(root, report_after)))
                    mock_clock.jump(5)
                await settle(root)
                await a.update(touch)
                await settle(root)
                found = await counts(root, state)
        assert found == (1, 1), deploys
        assert (await sa.verify(provider)).ok


async def test_the_named_timer_with_the_same_deadline_takes_over_from_a_single_one(mock_clock):
    provider, named = sa.MemoryProvider(), devices({"report": REPORT, "offline": OFFLINE})
    async with opened(provider, single) as root:
        start = root.now()
        await root.handle(single, "a").set(Device(start, after(root, -1)))
        await settle(root)
    async with opened(provider, named) as root:
        await settle(root)
        assert await counts(root, named) == (1, 1)
        await root.handle(named, "a").update(lambda d: attrs.evolve(d, offline_at=None))
        await root.handle(named, "a").update(lambda d: attrs.evolve(d, report_at=start))
        await settle(root)
        assert await counts(root, named) == (1, 2)


async def test_a_deadline_that_a_writer_of_format_1_forgot_does_not_fire_again(shared, mock_clock):
    async with opened(shared.provider(), single) as root:
        await root.handle(single, "a").set(Device(root.now()))
        await settle(root)
    async with opened(shared.provider(), none) as root:
        for _ in range(3):
            await root.handle(none, "a").update(touch)
    execute(shared, "UPDATE statesman_records SET fired = NULL")  # as that format stores them
    async with opened(shared.provider(), single) as root:
        await settle(root)
        await root.handle(single, "a").update(touch)
        await settle(root)
        assert (await counts(root, single), root.statistics().timers_fired) == ((1, 0), 0)


class Counting(FaultyProvider):
    reads = writes = 0

    async def read(self, work):
        self.reads += 1
        return await super().read(work)

    async def write(self, work):
        self.writes += 1
        return await super().write(work)


@pytest.mark.parametrize("deploy", ["single", "one"])
async def test_old_code_does_no_work_for_overdue_timers_it_lacks(shared, autojump_clock, deploy):
    async with opened(shared.provider(), both) as root:
        await root.dispatch_many(both, [(f"p{n}", Device(None, after(root, 5))) for n in range(99)])
        await settle(root)
    async with opened(counting := Counting(shared.provider()), DEPLOYS[deploy]) as root:
        await trio.sleep(1)
        counting.reads = counting.writes = 0
        await trio.sleep(10)
        assert counting.reads <= 42
        assert (counting.writes, (await root.health()).ok) == (0, True)


async def test_a_single_timer_reads_none_of_its_own_writes_again(provider, mock_clock):
    asked = []
    state = devices(sa.Timer(lambda value: asked.append(1) or value.offline_at, touch))
    async with opened(provider, state) as root:
        await root.handle(state, "a").set(Device())
        await root.handle(state, "b").set(Device(after(root, 5)))
        await settle(root)
        assert (len(asked), await cells(provider, "listed")) == (2, [])


async def test_a_value_that_does_not_decode_is_reported_and_left_to_code_that_can(
    storage, autojump_clock
):
    newer = devices({"offline": OFFLINE}, version=2)
    async with opened(storage.provider(), script := devices(None, version=2)) as root:
        await root.handle(script, "a").set(Device(after(root, 50)))
    async with opened(storage.provider(), DEPLOYS["one"]) as root:
        await settle(root)
        assert "timer" in [problem.kind for problem in (await root.health()).problems]
    async with opened(storage.provider(), newer) as root:
        await trio.sleep(49)
        assert await counts(root, newer) == (0, 0)
        await trio.sleep(2)
        assert await counts(root, newer) == (1, 0)


async def test_a_follower_catches_up_on_nothing(shared):
    async with opened(shared.provider(), none) as root:
        await root.handle(none, "a").set(Device(root.now()))
    async with opened(provider := shared.provider(read_only=True), both) as root:
        await settle(root)
        assert (await counts(root, both), await cells(provider, "entry")) == ((0, 0), [])

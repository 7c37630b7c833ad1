"""Loads and consumers that run in one process at a time."""

import itertools

import pytest
import trio

from tests.processes import many_roles as roles
from tests.processes.many import children, gather, release
from tests.processes.many_roles import SHORT_LEASE, increment, open_app, rate


@pytest.fixture
def start(shared):
    with children(shared) as start:
        yield start


async def news(child):
    """Its next message, other than that it is waiting."""
    while (message := await child.receive()) == "waiting":
        pass
    return message


async def first_with_news(group):
    with trio.fail_after(60):
        while not (found := [child for child in group if child.has_news()]):
            await trio.sleep(0.01)
    return found[0]


async def history(shared):
    async with open_app(shared.provider(read_only=True)) as root:
        return [snapshot.value for snapshot in await root.handle(rate).history()]


async def holder_and_rival(start):
    holder, rival = (start(roles.load_rate, SHORT_LEASE) for _ in range(2))
    await release([holder])
    assert await news(holder) == "loading"
    await release([rival])
    assert await rival.receive() == "waiting"
    return holder, rival


async def test_eight_processes_that_miss_together_call_the_source_once(shared, start):
    group = [start(roles.load_rate) for _ in range(8)]
    await release(group)
    first = await gather(group)
    assert sorted(first) == ["loading"] + ["waiting"] * 7
    group[first.index("loading")].send("1.09")
    assert [await news(child) for child in group] == ["1.09"] * 8
    assert await history(shared) == ["1.09"]


async def test_a_load_that_outlasts_its_lease_keeps_it(shared, start):
    holder, rival = await holder_and_rival(start)
    await trio.sleep(1.5 * SHORT_LEASE)
    holder.send("slow")
    assert [await news(holder), await news(rival)] == ["slow", "slow"]


async def test_another_process_takes_over_the_load_of_a_killed_holder(shared, start):
    holder, rival = await holder_and_rival(start)
    holder.kill()
    assert await rival.receive() == "loading"
    rival.send("second")
    assert await rival.receive() == "second"
    assert await history(shared) == ["second"]


@pytest.mark.parametrize("wakes", ["during the new load", "after it"])
async def test_a_holder_that_was_paused_cannot_store_its_late_result(shared, start, wakes):
    holder, rival = await holder_and_rival(start)
    async with open_app(shared.provider()) as root:  # not while it has the write lock as well
        await root._supervisor.storage.write(lambda _: holder.pause())
    assert await rival.receive() == "loading"
    holder.send("late")
    if wakes == "during the new load":  # only the lease tells it that it has been replaced
        holder.resume()
        await trio.sleep(0.5)
        assert await history(shared) == []
    rival.send("second")
    assert await rival.receive() == "second"
    if wakes == "after it":
        holder.resume()
    assert await news(holder) == "second"
    assert await history(shared) == ["second"]


async def test_one_process_at_a_time_runs_a_consumer_and_another_takes_over(
    shared, start, tmp_path
):
    journal = tmp_path / "journal"
    group = [start(roles.consume, journal) for _ in range(3)]
    assert await gather(group) == ["ready"] * 3
    async with open_app(shared.provider()) as root:
        for last in (10, 20, 30):
            for _ in range(10):
                await increment(root)
            active = await first_with_news(group)
            while await active.receive() != last:
                pass
            group.remove(active)
            assert not any(child.has_news() for child in group)
            active.kill()
    lines = [tuple(map(int, line.split())) for line in journal.read_text().splitlines()]
    terms = [[value for _, value in run] for _, run in itertools.groupby(lines, lambda x: x[0])]
    assert [term[-1] for term in terms] == [10, 20, 30]
    for done, term in zip((0, 10, 20), terms, strict=True):
        assert term[0] <= done + 1
        assert term == list(range(term[0], term[-1] + 1))

"""A `compute` that loads many inputs in turn. Each load moves the position at which it reads."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime.heads import HeadChecker
from statesman_actors._runtime.upkeep.expiry import Expiry
from statesman_actors.testing import settle
from tests.derived.domain import or_else, value
from tests.living.domain import opened

early = sa.State("early", int, partitioned=True, expire_after=100)


async def test_each_is_looked_at_a_few_times(monkeypatch, derive):
    looks, look = [], HeadChecker.at_one_position

    def counted(checker, partitions):
        looks.append(len(partitions))
        return look(checker, partitions)

    async def load(_):
        return 1

    remote = sa.State("remote", int, partitioned=True, loader=load)

    @derive()
    async def total(ctx):
        return sum([await ctx.get(remote, f"{n}") for n in range(400)])

    monkeypatch.setattr(HeadChecker, "at_one_position", counted)
    async with opened(sa.MemoryProvider(), remote, total) as root:
        assert await value(root, total) == 400
    assert derive.calls["total"] == 1
    assert sum(looks) < 5 * 400


@pytest.mark.parametrize("change", ["write", "removal", "expiry"])
async def test_a_change_of_an_early_one_is_not_missed(
    storage, mock_clock, monkeypatch, derive, change
):
    async def load(load):
        if load.partition == "39":
            handle = other.handle(early, "a")
            if change == "write":
                await handle.set(2)
            elif change == "removal":
                await handle.delete()
                await other.prune()
            else:  # with no deletion, which the log would show
                monkeypatch.setattr(Expiry, "delete_expired", lambda *_: trio.sleep_forever())
                mock_clock.jump(20)
        return 0

    remote = sa.State("remote", int, partitioned=True, loader=load)

    @derive()
    async def total(ctx):
        first = await or_else(-1, ctx.get(early, "a"))
        return first + sum([await ctx.get(remote, f"{n}") for n in range(40)])

    mock_clock.rate = 1  # a writer that finds the lock taken has to be able to wait
    async with opened(storage.provider(), early, remote, total) as root:
        await root.handle(early, "a").set(1)
        await settle(root)
        mock_clock.jump(80)
        async with opened(storage.twin(), early) as other:
            assert await value(root, total) == (2 if change == "write" else -1)

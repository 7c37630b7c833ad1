import pytest
import trio

import statesman_actors as sa
from tests.living.domain import Add, Source, account, opened

level = sa.State(
    "level",
    int,
    partitioned=True,
    initial=0,
    reducers=account.reducers,
    freshness=sa.Freshness(fresh_for=60),
    skip_unchanged=True,
)


async def test_a_write_equal_to_a_fresh_head_appends_nothing(provider):
    async with opened(provider, level) as root:
        a, b = root.handle(level, "a"), root.handle(level, "b")
        first = await a.set(1)
        done = await root.transact([a, b], lambda tx: (tx.set(a, 1), tx.set(b, 1)))
        repeats = [await a.set(1), await a.update(abs), await a.dispatch(Add(0)), done[a]]
        assert repeats == [first] * 4
        assert (done.position, (await root.capture(a)).position) == (2, 2)
        assert (await b.as_of(position=2)).value == 1
        with pytest.raises(sa.ConcurrencyError):
            await a.set(1, expected_revision=0)


@pytest.mark.parametrize("head", ["absent", "stale", "invalidated", "cleared", "different"])
async def test_a_write_to_any_other_head_is_appended(provider, mock_clock, head):
    async with opened(provider, level) as root:
        a = root.handle(level, "a")
        if head != "absent":
            await a.set(int(head == "different"))
        mock_clock.jump(61 if head == "stale" else 0)
        if head in ("invalidated", "cleared"):
            await (a.clear() if head == "cleared" else a.invalidate())
        before, written = await a.get(), await a.set(0)
        assert (written.revision, written.status) == (before.revision + 1, "ready")


async def test_a_skipped_write_overtakes_no_load(provider):
    source = Source(2)
    loaded = source.state(skip_unchanged=True)
    async with opened(provider, loaded) as root:
        x = root.handle(loaded, "x")
        await x.set(1)
        source.block()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(x.refresh)
            await source.entered.wait()
            await x.set(1)
            source.unblock()
        assert (x.cached.value, x.cached.revision, source.calls) == (2, 2, {"x": 1})
        assert (await x.refresh()).revision == 2


async def test_a_skipped_write_still_uses_up_its_idempotency_key(provider):
    async with opened(provider, level) as root:
        a = root.handle(level, "a")
        await a.set(1), await a.set(1, idempotency_key="k"), await a.set(2)
        assert (await a.set(1, idempotency_key="k")).replayed
        assert (await a.get()).value == 2


async def test_skipping_is_decided_on_the_true_head(shared):
    async with opened(shared.provider(), level) as root, opened(shared.provider(), level) as far:
        await root.handle(level, "a").set(1)
        await far.handle(level, "a").set(2)
        assert (await root.handle(level, "a").set(1)).revision == 3

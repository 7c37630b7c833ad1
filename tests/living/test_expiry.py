"""Partitions that expire: they read as never written on time, and are then deleted."""

import datetime

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.ledger.tables import query
from tests.living.domain import Add, Alarm, add, alarms, opened
from tests.living.test_deletion import LENIENT, assert_sound, exported, until_empty
from tests.runtime.sources import TICK, Source, seen

LIFE = 60


def logins(**options):
    options = {"initial": 0, "reducers": {Add: add}, "expire_after": LIFE} | options
    return sa.State("login", int, partitioned=True, **options)


login = logins()


async def every_read(root, handle):
    found = [handle.cached, *[await handle.get(mode) for mode in LENIENT]]
    found.append(await handle.get(allow_last_known_on_fault=True))
    found.append((await root.capture(handle))[handle])
    found += (await root.get_many(handle.state, [handle.partition])).values()
    found.append(await handle.as_of(time=root.now()))
    async with handle.watch() as watch:
        found.append(await anext(watch))
    return {(*seen(snapshot), snapshot.revision) for snapshot in found}


async def test_it_reads_as_never_written_on_time_though_nobody_deletes_it(shared, mock_clock):
    async with opened(shared.provider(), login) as root:
        await root.handle(login, "a").set(5)
    async with opened(shared.provider(read_only=True), login) as follower:
        handle = follower.handle(login, "a")
        await handle.get()
        mock_clock.jump(LIFE - TICK)
        assert await every_read(follower, handle) == {("READY", 5, 1)}
        assert await follower.partitions(login) == ["a"]
        mock_clock.jump(TICK)
        assert await every_read(follower, handle) == {("ABSENT", 0, 0)}
        with pytest.raises(sa.StateUnavailableError, match="it is ABSENT"):
            await handle.get(sa.Read.FRESH)
        assert await follower.partitions(login) == await handle.history() == []


WRITES = {
    "dispatch": lambda root, handle: handle.dispatch(Add(1), expected_revision=0),
    "update": lambda root, handle: handle.update(lambda n: n + 1),
    "transact": lambda root, handle: root.transact([handle], lambda t: t.dispatch(handle, Add(1))),
    "message": lambda root, handle: handle.send(Add(1)),
}


@pytest.mark.parametrize("how", WRITES)
@pytest.mark.parametrize("pruned", [False, True])
async def test_a_write_after_the_expiry_starts_anew(provider, mock_clock, how, pruned):
    async with opened(provider, login) as root:
        handle = root.handle(login, "a")
        old = await handle.set(100)
        mock_clock.jump(LIFE)
        if pruned:
            await root.prune()
        await WRITES[how](root, handle)
        await settle(root)
        [new] = await handle.history()
        assert (new.value, new.revision) == (1, old.revision + 2)
        await root.prune()
        assert await handle.history() == [new]
        await assert_sound(provider)


@pytest.mark.parametrize("skip_unchanged", [False, True])
async def test_a_write_puts_it_off_even_with_an_equal_value(provider, mock_clock, skip_unchanged):
    state = logins(skip_unchanged=skip_unchanged)
    async with opened(provider, state) as root:
        handle = root.handle(state, "a")
        for _ in range(4):
            await handle.set(5)
            mock_clock.jump(LIFE - 1)
            await root.prune()
            assert (await handle.get()).value == 5
        assert len(await handle.history()) == 4


@pytest.mark.parametrize("how", ["invalidate", "group", "fault"])
async def test_a_record_that_only_carries_the_value_does_not(provider, mock_clock, how):
    source = Source()
    state = source.state(partitioned=True, expire_after=LIFE)
    async with opened(provider, state) as root:
        handle = root.handle(state, "a")
        await handle.get()
        mock_clock.jump(LIFE - 1)
        source.error = OSError()
        await {
            "invalidate": handle.invalidate,
            "group": lambda: root.invalidate(state),
            "fault": handle.refresh,
        }[how]()
        mock_clock.jump(1)
        assert seen(handle.cached) == ("ABSENT", None)
        await root.prune()
        assert (await sa.verify(provider)).partitions == 0


async def test_an_expired_value_is_loaded_anew_and_serves_no_window(provider, mock_clock):
    source = Source()
    freshness = sa.Freshness(fresh_for=1, stale_while_revalidate=1000, keep_last_known_for=1000)
    state = source.state(partitioned=True, expire_after=LIFE, freshness=freshness)
    async with opened(provider, state) as root:
        handle = root.handle(state, "a")
        await handle.get()
        mock_clock.jump(LIFE)
        assert seen(await handle.get()) == ("READY", "load 2")
        assert seen(source.contexts[1].previous) == ("ABSENT", None)
        mock_clock.jump(LIFE)
        source.error = OSError()
        with pytest.raises(sa.StateUnavailableError):
            (await handle.get(allow_last_known_on_fault=True)).value  # noqa: B018


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_load_that_spans_the_expiry_is_stored(provider, mock_clock, repeatable):
    async def load(context):
        loads.append(context.previous.value)
        mock_clock.jump(2)
        await root.prune()
        return "new"

    loads, refresh = [], sa.Refresh(repeatable=repeatable)
    state = sa.State("token", str, loader=load, expire_after=LIFE, refresh=refresh)
    async with opened(provider, state) as root:
        handle = root.handle(state)
        await handle.set("old")
        mock_clock.jump(LIFE - 1)
        await handle.refresh()
        assert ([s.value for s in await handle.history()], loads) == (["new"], ["old"])


async def test_a_timer_does_not_fire_on_an_expired_value(provider, mock_clock):
    state = alarms(expire_after=LIFE)
    async with opened(provider, state) as root:
        await root.handle(state, "a").set(Alarm(root.now() + datetime.timedelta(seconds=LIFE)))
        mock_clock.jump(LIFE)
        await settle(root)
        assert await root.partitions(state) == []
        assert root.statistics().timers_fired == 0


async def test_a_consumer_gets_the_value_and_then_the_deletion(provider, mock_clock):
    async def consume():
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "audit", got.append, login)
            await settle(root)
            nursery.cancel_scope.cancel()

    got = []
    async with opened(provider, login) as root:
        await consume()
        await root.handle(login, "a").set(5)
        mock_clock.jump(LIFE)
        await root.prune()
        await consume()
        written, deleted = got
        assert written.current.value == deleted.previous.value == 5
        assert deleted.current.operation is sa.Operation.DELETED


async def test_it_is_deleted_in_the_background_whoever_wrote_it(shared, mock_clock):
    async with opened(shared.provider(), login) as root:
        await root.handle(login, "own").set(1)
        await until_empty(shared, mock_clock)
        async with opened(shared.provider(), forever := logins(expire_after=None)) as older:
            await older.handle(forever, "foreign").set(1)
        await until_empty(shared, mock_clock)


async def test_adding_it_reaches_stored_values_and_no_other_state(provider, mock_clock):
    forever, other = logins(expire_after=None), sa.State("other", int, partitioned=True)
    async with opened(provider, forever, other) as root:
        await root.dispatch_many(forever, [(f"old {n}", Add(1)) for n in range(2500)])
        await root.handle(other, "a").set(1)
        mock_clock.jump(LIFE)
        await root.handle(forever, "young").set(1)
    async with opened(provider, login, other) as root:
        assert await root.partitions(login) == ["young"]
        await root.prune()
        assert (await sa.verify(provider)).partitions == 2


async def test_under_steady_churn_storage_stops_growing(shared, mock_clock):
    sizes = []
    async with opened(shared.provider(), login) as root:
        for wave in range(12):
            await root.dispatch_many(login, [(f"{wave:02}/{n}", Add(1)) for n in range(400)])
            mock_clock.jump(LIFE / 2)
            await root.prune()
            tables = "heads", "records", "cells"
            rows = [query(shared, f"SELECT COUNT(*) FROM statesman_{t}")[0][0] for t in tables]
            pages = query(shared, "PRAGMA page_count")[0][0] if shared.kind == "sqlite" else 0
            sizes.append((rows, pages))
    assert sizes[-1][0] == sizes[3][0] and sizes[3][0][:2] == [400, 400]
    assert sizes[-1][1] <= sizes[5][1] * 1.05


@pytest.mark.parametrize("wrong", [0, -1, float("nan"), "1h"])
def test_a_bad_lifetime_is_refused(wrong):
    with pytest.raises(sa.DeclarationError, match="expire_after"):
        logins(expire_after=wrong)


async def test_a_message_that_waits_outlasts_the_rows(provider, mock_clock):
    async with opened(provider, login) as root:
        handle = root.handle(login, "a")
        await handle.set(5)
        await handle.send(Add(1), after=2 * LIFE)
        mock_clock.jump(LIFE)
        await root.prune()
        mock_clock.jump(LIFE)
        await settle(root)
        assert (await handle.get()).value == 1


@pytest.mark.parametrize("by_prefix", [False, True])
async def test_a_deletion_erases_what_an_expiry_kept_for_a_consumer(
    provider, mock_clock, by_prefix
):
    async with opened(provider, login) as root:
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "audit", lambda change: None, login)
            nursery.cancel_scope.cancel()
        await (handle := root.handle(login, "a")).set(secret := 31415926535897)
        mock_clock.jump(LIFE)
        await root.prune()
        assert b"%d" % secret in await exported(provider)
        await (root.delete(login, partition_prefix="a") if by_prefix else handle.delete())
        assert b"%d" % secret not in await exported(provider)


async def test_a_deletion_by_prefix_does_not_count_what_has_expired(provider, mock_clock):
    async with opened(provider, login) as root:
        await root.handle(login, "a").set(1)
    mock_clock.jump(LIFE - TICK)
    async with opened(provider, login) as root:
        await root.handle(login, "b").set(1)
        await settle(root)
        mock_clock.jump(TICK)
        assert await root.delete(login, partition_prefix="") == 1

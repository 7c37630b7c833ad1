"""One-trip commits when the network, the server or the claim fails them."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import lookup
from statesman_actors.providers import Cell
from statesman_actors.providers.postgres import dialect, limits, plans
from statesman_actors.providers.postgres.wire import Statement
from statesman_actors.testing import FaultyProvider
from tests.postgres_cluster import sql
from tests.processes.test_postgres_outages import until
from tests.providers.plans import (
    STATES,
    add,
    blocking,
    count,
    opened,
    page,
    place,
    stored,
    text,
    two_roots,
    write_trips,
)
from tests.providers.plans import no_pruning as no_pruning
from tests.providers.plans import proxy as proxy
from tests.providers.test_postgres_plans import TOUCHED, grow
from tests.runtime.writers import Call, write_lock


@pytest.mark.parametrize("fate", ["delivered", "dropped"])
async def test_a_plan_whose_answer_is_lost_is_stored_once(postgres, proxy, fate):
    async with two_roots(postgres, proxy) as (root, _):
        proxy.cut_at("COMMIT", fate)
        written = await add(root, "own")
        assert proxy.sprung.is_set()
        assert (written.value, written.position) == (2, 3)
        assert place(written) == place(await stored(postgres, count, "own"))


async def test_a_lost_answer_is_found_after_others_have_written(postgres):
    async def write():
        written.append(await add(root, "own"))

    faulty, written = FaultyProvider(postgres.provider()), []
    async with sa.open_root("app", STATES, faulty) as root, opened(postgres.location) as other:
        await add(other, "other")
        faulty.lose_answer()
        look_up = faulty.pause("write")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            await look_up.reached.wait()
            assert (await add(other, "own")).value == 2
            look_up.resume()
    assert [(found.value, found.position) for found in written] == [(1, 2)]


async def deliver_late(postgres, proxy):
    """Let the held plan through, and wait until its session has ended."""
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'statesman-actors'"
    before = set(sql(postgres.location, sessions))
    proxy.late_delivery.set()
    with trio.fail_after(30):
        while before <= set(sql(postgres.location, sessions)):
            await trio.sleep(0.01)


async def test_a_plan_that_arrives_after_its_look_up_does_not_land(postgres, proxy):
    faulty = FaultyProvider(sa.PostgresProvider(proxy.url))
    async with sa.open_root("app", STATES, faulty) as root:
        await add(root, "own")
        await add(root, "own")
        proxy.cut_at("COMMIT", "delayed")
        faulty.fail("write", skip=2)  # the plan, the look-up, and then the long way
        with pytest.raises(sa.ProviderError, match="told to fail"):
            await add(root, "own")
        await deliver_late(postgres, proxy)
    assert (await stored(postgres, count, "own")).value == 2


@pytest.mark.parametrize(("wrote_since", "value"), [(False, 2), (True, 1)])
async def test_a_plan_in_doubt_can_land_only_until_the_next_commit(
    postgres, proxy, monkeypatch, wrote_since, value
):
    monkeypatch.setattr(lookup, "PATIENCE", 0)
    async with two_roots(postgres, proxy) as (root, _):
        proxy.cut_at("COMMIT", "delayed", then_refuse=True)
        with pytest.raises(sa.CommitUnknownError):
            await add(root, "own")
        proxy.refusing = False
        if wrote_since:
            await add(root, "elsewhere")
        await deliver_late(postgres, proxy)
        assert (await root.handle(count, "own").get()).value == value


async def test_a_plan_sent_on_a_half_open_connection_is_written_all_the_same(
    postgres, proxy, monkeypatch
):
    async with two_roots(postgres, proxy) as (root, _):
        monkeypatch.setattr(limits, "SILENCE", 0.5)
        proxy.mute_all()
        assert (await add(root, "own")).value == 2


async def test_a_plan_sent_to_a_silent_server_is_unknown_and_later_writes_fail(
    postgres, proxy, monkeypatch
):
    monkeypatch.setattr(limits, "CONNECT", 2)
    async with two_roots(postgres, proxy) as (root, _):
        with monkeypatch.context() as patch:
            patch.setattr(limits, "SILENCE", 0.1)
            patch.setattr(lookup, "PATIENCE", 0)
            proxy.silent = True
            with pytest.raises(sa.CommitUnknownError):
                await add(root, "own")
            with pytest.raises(sa.ProviderError, match=r"timed out|timeout expired"):
                await add(root, "own")
        proxy.silent = False
        with trio.fail_after(15):
            while not (await root.health()).ok:
                pass
        assert (await add(root, "own")).value == 2


@pytest.mark.parametrize("claims", [False, True])
async def test_a_plan_of_a_displaced_writer_stores_nothing(postgres, proxy, claims):
    async with opened(proxy.url, single_writer=claims) as root:
        proxy.flights.clear()
        await add(root, "own")
        assert write_trips(proxy) == ["plan"]
        async with opened(postgres.location, single_writer=True):
            with pytest.raises(sa.WriterChangedError):
                await add(root, "own")
    assert (await stored(postgres, count, "own")).value == 1


@pytest.mark.parametrize("regrown", [0, 3])
async def test_a_plan_does_not_land_on_a_rewound_log(postgres, proxy, regrown):
    tables = [f"statesman_{name}" for name in ("namespaces", "heads", "records", "cells")]
    async with opened(proxy.url) as root:
        await add(root, "own")
        for table in tables:
            sql(postgres.location, f"CREATE TABLE old_{table} AS TABLE {table}")
        await add(root, "lost")
        for table in tables:
            sql(postgres.location, f"DELETE FROM {table}; INSERT INTO {table} TABLE old_{table}")
        async with opened(postgres.location) as other:
            for _ in range(regrown):
                await add(other, "other")
        with pytest.raises(sa.ProviderError, match="rewound"):
            await add(root, "own")
    assert (await stored(postgres, count, "own")).value == 1


async def test_a_plan_stays_on_its_indexes_when_the_tables_have_grown(postgres, monkeypatch):
    def count_before(*arguments):
        return [Statement(f"INSERT INTO touched SELECT -({TOUCHED})"), *lock(*arguments)]

    def count_after(*arguments):
        return [*changes(*arguments), Statement(f"INSERT INTO touched {TOUCHED}")]

    def fill(tx):
        grow(tx)
        tx.set_tip(tx.tip()._replace(position=10**4))
        tx.put([Cell("m", "1")])

    provider, lock, changes = postgres.provider(), dialect.lock, plans.changes
    async with sa.open_root("app", [count, page], provider) as root:
        sql(postgres.location, "CREATE TABLE touched (rows bigint)")
        sql(postgres.location, "ANALYZE statesman_heads, statesman_records, statesman_cells")
        await root.handle(page, "small").get(sa.Read.FRESH)
        await provider.write(fill)
        monkeypatch.setattr(dialect, "lock", count_before)
        monkeypatch.setattr(plans, "changes", count_after)
        await add(root, "own")
        await root.handle(page, "large").get(sa.Read.FRESH)
    [(notes, rows)] = sql(postgres.location, "SELECT COUNT(*), SUM(rows) FROM touched")
    assert notes == 6
    assert 0 < rows < 200


async def test_a_cancelled_plan_ends_while_the_lock_is_still_held(postgres, proxy, nursery):
    async with two_roots(postgres, proxy) as (root, _):
        async with write_lock(postgres):
            call = Call(nursery, add, root, "own")
            await until(lambda: any("COMMIT" in flight for flight in proxy.flights))
            call.cancel()
            assert await call.end() == "cancelled"
        assert (await add(root, "own")).value == 2


async def test_a_client_that_stops_halfway_through_a_plan_is_thrown_out(
    postgres, proxy, monkeypatch
):
    monkeypatch.setattr(limits, "PAUSED_HOLDER", 1)
    async with two_roots(postgres, proxy) as (root, other), trio.open_nursery() as nursery:
        proxy.cut_at("INSERT INTO statesman_records", "halved")
        nursery.start_soon(root.handle(text, "a").set, "x" * 50_000)
        await blocking(proxy.sprung.wait)
        assert (await add(other, "other")).value == 2
    assert (await stored(postgres, text, "a")).revision == 1

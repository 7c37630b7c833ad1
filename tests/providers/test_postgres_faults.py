"""Cut connections and silent servers, through a proxy."""

import contextlib
import threading
import time

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import lookup
from statesman_actors.providers import Cell
from statesman_actors.providers.postgres import limits
from tests.postgres_cluster import with_parameters
from tests.providers.postgres_proxy import Proxy

names = sa.State("names", tuple[str, ...], initial=())
note = sa.State("note", str, partitioned=True)


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.location) as proxy:
        yield proxy


@pytest.fixture
def long_way(monkeypatch):
    """Commits take the lock before they are judged, as those do that cannot be planned."""
    monkeypatch.setattr(sa.PostgresProvider, "takes_plans", False)


def open_through(proxy, **options):
    return sa.open_root("app", [names], sa.PostgresProvider(proxy.url, **options))


async def add(root, name):
    return await root.handle(names).update(lambda old: (*old, name))


async def stored(postgres):
    async with sa.open_root("app", [names], postgres.provider(read_only=True)) as root:
        return (await root.handle(names).get()).value


async def commit_elsewhere(postgres):
    """After this, the next commit has to look at the lineage and at its heads."""
    async with sa.open_root("other", [names], postgres.provider()) as root:
        await add(root, "z")


@pytest.mark.parametrize("statement", ["h.revision <> i.number", "COMMIT"])
@pytest.mark.usefixtures("long_way")
async def test_a_write_cut_off_before_commit_is_absent_and_says_so(postgres, proxy, statement):
    async with open_through(proxy) as root:
        await add(root, "a")
        await commit_elsewhere(postgres)
        proxy.cut_at(statement, "dropped")
        with pytest.raises(sa.ProviderError, match="was lost") as caught:
            await add(root, "b")
        assert type(caught.value) is sa.ProviderError
        await add(root, "c")
    assert await stored(postgres) == ("a", "c")


@pytest.mark.parametrize("planned", [True, False])
async def test_a_write_cut_off_after_commit_returns_and_is_stored_once(
    postgres, proxy, monkeypatch, planned
):
    monkeypatch.setattr(sa.PostgresProvider, "takes_plans", planned)
    async with open_through(proxy) as root, root.feed(names) as feed:
        proxy.cut_at("COMMIT", "delivered")
        assert (await add(root, "a")).revision == 1
        assert proxy.sprung.is_set()
        await add(root, "b")
        assert [(await anext(feed)).current.value for _ in "ab"] == [("a",), ("a", "b")]
    assert await stored(postgres) == ("a", "b")


@pytest.mark.usefixtures("long_way")
async def test_a_commit_that_lands_after_the_look_up_began_is_still_found(postgres, proxy):
    async def deliver_late():
        await trio.to_thread.run_sync(proxy.sprung.wait)
        proxy.flights.clear()
        while ["ROLLBACK"] not in proxy.flights:  # one look-up has met the lock and given up
            await trio.sleep(0.01)
        assert await stored(postgres) == ()
        proxy.late_delivery.set()

    async with open_through(proxy) as root, trio.open_nursery() as nursery:
        proxy.cut_at("COMMIT", "delayed")
        nursery.start_soon(deliver_late)
        assert (await add(root, "a")).revision == 1
    assert await stored(postgres) == ("a",)


@pytest.mark.parametrize(("fate", "left"), [("delivered", ("a", "b")), ("dropped", ("b",))])
async def test_a_commit_that_cannot_be_looked_up_is_unknown(
    postgres, proxy, monkeypatch, fate, left
):
    monkeypatch.setattr(lookup, "PATIENCE", 0.2)
    async with open_through(proxy) as root:
        proxy.cut_at("COMMIT", fate, then_refuse=True)
        with pytest.raises(sa.CommitUnknownError):
            await add(root, "a")
        proxy.refusing = False
        assert (await add(root, "b")).value == left
    assert await stored(postgres) == left


async def test_a_commit_that_is_never_answered_is_looked_up(postgres, proxy, monkeypatch):
    async with open_through(proxy) as root:
        monkeypatch.setattr(limits, "SILENCE", 0.5)
        proxy.cut_at("COMMIT", "unanswered")
        assert (await add(root, "a")).revision == 1
        assert proxy.sprung.is_set()
    assert await stored(postgres) == ("a",)


@pytest.mark.parametrize("fate", ["delivered", "dropped"])
async def test_opening_survives_a_cut_while_the_tables_are_created(postgres, proxy, fate):
    proxy.cut_at("COMMIT", fate)
    async with open_through(proxy) as root:
        assert proxy.sprung.is_set()
        await add(root, "a")
    assert await stored(postgres) == ("a",)


async def test_a_connection_that_died_while_idle_is_replaced_unnoticed(postgres, proxy):
    async with open_through(proxy) as root:
        await add(root, "a")
        proxy.cut_all()
        assert (await root.handle(names).get()).value == ("a",)
        assert (await add(root, "b")).value == ("a", "b")


async def test_subscribers_catch_up_on_what_they_missed_in_an_outage(postgres, proxy):
    async with (
        sa.open_root("app", [names], postgres.provider()) as writer,
        open_through(proxy) as root,
        root.feed(names) as feed,
        root.handle(names).watch() as watch,
    ):
        assert (await anext(watch)).value == ()
        proxy.refusing = True
        proxy.cut_all()
        await add(writer, "a")
        await add(writer, "b")
        with pytest.raises(sa.ProviderError, match="Cannot connect"):
            await root.handle(names).get()
        proxy.refusing = False
        assert [(await anext(feed)).current.revision for _ in "ab"] == [1, 2]
        while (await anext(watch)).value != ("a", "b"):
            pass


@pytest.mark.usefixtures("long_way")
async def test_a_silent_server_ends_in_a_timeout(postgres, proxy, monkeypatch):
    async def times_out(call, *arguments):
        with pytest.raises(sa.ProviderError, match=r"timed out|timeout expired"):
            await call(*arguments)

    async def open_another():
        async with open_through(proxy):
            pass

    monkeypatch.setattr(limits, "CONNECT", 2)
    async with open_through(proxy) as root:
        await add(root, "a")
        with monkeypatch.context() as patch:
            patch.setattr(limits, "SILENCE", 0.1)
            proxy.silent = True
            async with trio.open_nursery() as nursery:
                nursery.start_soon(times_out, root.handle(names).get)
                nursery.start_soon(times_out, add, root, "b")
                nursery.start_soon(times_out, open_another)
        proxy.silent = False
        await add(root, "c")
    assert await stored(postgres) == ("a", "c")


@pytest.mark.usefixtures("long_way")
async def test_calls_that_wait_for_a_silent_server_fail_together(proxy, monkeypatch):
    async def fails(call, *arguments):
        with pytest.raises(sa.ProviderError, match=r"timed out|timeout expired"):
            await call(*arguments)

    monkeypatch.setattr(limits, "CONNECT", 2)
    provider, threads = sa.PostgresProvider(proxy.url), set(threading.enumerate())
    async with contextlib.AsyncExitStack() as stack:
        roots = [
            await stack.enter_async_context(sa.open_root(f"app{number}", [note], provider))
            for number in range(14)
        ]
        for root in roots:
            await root.handle(note, "a").set("old")
        with monkeypatch.context() as patch, trio.fail_after(15):  # one by one they take a minute
            patch.setattr(limits, "SILENCE", 0.1)
            proxy.silent = True
            async with trio.open_nursery() as nursery:
                for root in roots:
                    nursery.start_soon(fails, root.handle(note, "a").set, "new")
                    nursery.start_soon(fails, root.handle(note, "b").get)
                    nursery.start_soon(fails, root.handle(note, "a").history)
        proxy.silent = False
        with trio.fail_after(15):  # calls that never pause must not keep the outage alive
            while not (await roots[0].health()).ok:
                pass
        assert (await roots[0].handle(note, "a").set("newer")).revision == 2
    assert [t for t in set(threading.enumerate()) - threads if "statesman" in t.name] == []


async def test_idle_connections_that_are_half_open_are_replaced_unnoticed(proxy, monkeypatch):
    async with open_through(proxy) as root:
        await add(root, "a")
        proxy.mute_all()
        with monkeypatch.context() as patch:
            patch.setattr(limits, "SILENCE", 0.5)
            assert (await root.handle(names).get()).value == ("a",)
        monkeypatch.setattr(limits, "SILENCE", 60)
        with trio.fail_after(30):  # the writer's connection does not have to find out for itself
            assert (await add(root, "b")).value == ("a", "b")


@pytest.mark.parametrize("source", ["environment", "service file", "conninfo"])
async def test_the_users_connect_timeout_counts_wherever_it_is_set(
    proxy, monkeypatch, tmp_path, source
):
    monkeypatch.setattr(limits, "CONNECT", 60)
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "2" if source == "environment" else "60")
    url, proxy.silent = proxy.url, True
    if source == "service file":
        (tmp_path / "services").write_text("[app]\nconnect_timeout=2\n")
        monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
        url = with_parameters(url, service="app")
    elif source == "conninfo":
        url = with_parameters(url, connect_timeout=2)
    with trio.fail_after(30), pytest.raises(sa.ProviderError, match="timeout expired"):
        await sa.PostgresProvider(url).open()


async def test_a_long_statement_is_not_taken_for_silence(postgres, monkeypatch):
    provider = postgres.provider()
    async with sa.open_root("app", [names], provider):
        monkeypatch.setattr(limits, "SILENCE", 0.3)
        slow = "SELECT 'done' FROM pg_sleep(1)"
        assert await provider.read(lambda tx: tx._connection.execute(slow)) == [("done",)]


async def test_a_slow_transaction_of_a_live_client_is_not_thrown_out(postgres, monkeypatch):
    def slow(tx):
        tx.put([Cell("slow", "1")])
        time.sleep(2.5)
        return tx.cells(["slow"])

    monkeypatch.setattr(limits, "PAUSED_HOLDER", 1)
    provider = postgres.provider()
    async with sa.open_root("app", [names], provider):
        assert await provider.write(slow) == [Cell("slow", "1")]


async def test_a_client_that_stops_halfway_through_a_large_write_is_thrown_out(
    postgres, proxy, monkeypatch
):
    async def stop_halfway():
        with pytest.raises(sa.ProviderError, match="did not happen"):
            await add(stopped, "x" * 100_000)

    monkeypatch.setattr(limits, "PAUSED_HOLDER", 1)
    async with (
        open_through(proxy) as stopped,
        sa.open_root("app", [names], postgres.provider()) as other,
        trio.open_nursery() as nursery,
    ):
        proxy.cut_at("INSERT INTO statesman_records", "halved")
        nursery.start_soon(stop_halfway)
        await trio.to_thread.run_sync(proxy.sprung.wait)
        assert (await add(other, "a")).value == ("a",)


@pytest.mark.usefixtures("long_way")
@pytest.mark.parametrize(("alone", "trips"), [(True, 2), (False, 4)])
async def test_the_round_trips_of_a_commit_without_a_plan(postgres, proxy, alone, trips):
    async with open_through(proxy) as root:
        await add(root, "a")
        await add(root, "b")
        if not alone:
            await commit_elsewhere(postgres)
        proxy.flights.clear()
        await add(root, "c")
        flights = [flight for flight in proxy.flights if flight != ["ROLLBACK"]]
    assert len(flights) == trips
    assert flights[-1][-1] == "COMMIT"


async def test_concurrent_reads_share_one_round_trip(proxy):
    async with open_through(proxy) as root:
        await add(root, "a")
        await root.handle(names).get()
        proxy.flights.clear()
        async with trio.open_nursery() as nursery:
            for _ in range(200):
                nursery.start_soon(root.handle(names).get)
        assert len([flight for flight in proxy.flights if flight != ["ROLLBACK"]]) == 1

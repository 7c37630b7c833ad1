"""A commit goes to PostgreSQL as one plan, which the server checks and moves behind its tip."""

import contextlib
import itertools
import threading

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import lookup
from statesman_actors._ledger.commit import Commit, Verdict, apply
from statesman_actors._ledger.ledger import Ledger
from statesman_actors._model.records import SET, Record
from statesman_actors._runtime.upkeep import pruner
from statesman_actors.providers import Cell
from statesman_actors.providers.postgres import dialect, limits, plans
from statesman_actors.providers.postgres.wire import Statement
from statesman_actors.testing import FaultyProvider
from tests.postgres_cluster import sql
from tests.processes.test_postgres_outages import until
from tests.providers.postgres_proxy import Proxy
from tests.providers.test_postgres_plans import TOUCHED, grow
from tests.providers.test_postgres_pooler import pooled  # noqa: F401
from tests.runtime.writers import Call, write_lock

blocking = trio.to_thread.run_sync


async def fetch(load):
    return f"loaded {load.partition}"


count = sa.State("count", int, partitioned=True, initial=0)
text = sa.State("text", str, partitioned=True)
page = sa.State(
    "page",
    str,
    partitioned=True,
    loader=fetch,
    freshness=sa.Freshness(fresh_for=60),
    refresh=sa.Refresh(across_processes=True),
)
secret = sa.State("secret", str, partitioned=True, sensitive=True)
STATES = [count, text, page, secret]


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.location) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def no_pruning(monkeypatch):
    """Its commits would be counted too."""
    monkeypatch.setattr(pruner, "_DELAY", 3600)


def opened(url, **options):
    return sa.open_root("app", STATES, sa.PostgresProvider(url, **options))


@contextlib.asynccontextmanager
async def two_roots(postgres, proxy):
    """The first is behind the proxy. The second has committed last."""
    async with opened(proxy.url) as root, opened(postgres.location) as other:
        await add(root, "own")
        await add(other, "other")
        proxy.flights.clear()
        yield root, other
    assert (await sa.verify(postgres.provider(read_only=True))).problems == ()


async def add(root, partition, **options):
    return await root.handle(count, partition).update(lambda n: n + 1, **options)


def write_trips(proxy):
    """How each write transaction since the last call went: as a "plan", or the "long" way.

    A plan is sent whole before any answer is read. The long way reads the tip first.
    """
    flights, proxy.flights = proxy.flights, []
    statements = [statement for flight in flights for statement in flight]
    locks = sum("FOR UPDATE" in statement for statement in statements)
    plans = sum("RETURNING value" in statement for statement in statements)
    return ["plan"] * plans + ["long"] * (locks - plans)


def place(snapshot):
    return snapshot.value, snapshot.revision, snapshot.position, snapshot.committed_at


async def stored(postgres, state, partition):
    async with opened(postgres.location, read_only=True) as root:
        return await root.handle(state, partition).get()


@pytest.mark.parametrize("key", [None, "key"])
@pytest.mark.parametrize("tip_moves", [False, True])
async def test_a_write_is_one_round_trip(postgres, proxy, key, tip_moves):
    async with two_roots(postgres, proxy) as (root, other):
        await add(root, "own", idempotency_key="prepares the statements")
        for number in range(3):
            before = await add(other if tip_moves else root, "other")
            proxy.flights.clear()
            written = await add(root, "own", idempotency_key=key and f"{key}{number}")
            [flight] = [flight for flight in proxy.flights if "READ ONLY" not in flight[0]]
            assert (flight[0][:5], flight[-1]) == ("BEGIN", "COMMIT")
            assert written.position == before.position + 1
            assert place(written) == place(await stored(postgres, count, "own"))


async def test_a_load_takes_its_lease_and_stores_its_value_in_a_trip_each(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, other):
        await other.invalidate(page)  # so that the state has an epoch
        assert (await root.handle(page, "a").get(sa.Read.FRESH)).value == "loaded a"
        assert write_trips(proxy) == ["plan", "plan"]
    assert sql(postgres.location, "SELECT 1 FROM statesman_cells WHERE key LIKE 'lease%'") == []


async def test_a_read_after_a_plan_sees_what_another_wrote_before_it(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, other):
        await add(other, "own")
        await add(root, "elsewhere")
        assert write_trips(proxy) == ["plan"]
        assert (await root.handle(count, "own").get()).value == 2


async def test_a_plan_that_waited_for_the_lock_is_stored_as_its_caller_sees_it(
    postgres, proxy, monkeypatch
):
    """Another writer overtakes it with a later time, which is no sign of a wrong clock."""

    def overtaken(plan):
        made = plan()
        trio.from_thread.run(overtake, trio_token=token)
        return made

    async def overtake():
        later.append(await add(other, "other"))

    async def write_planned(plan, work):
        return await original(lambda: overtaken(plan), work)

    def both(tx):
        tx.set(handles[0], "100% \\u0000 \0 +1 >2")
        tx.set(handles[1], "b")

    token, later = trio.lowlevel.current_trio_token(), []
    provider = sa.PostgresProvider(proxy.url)
    original = provider.write_planned
    async with sa.open_root("app", STATES, provider) as root, opened(postgres.location) as other:
        handles = [root.handle(text, name) for name in "ab"]
        await handles[0].set("before")
        proxy.flights.clear()
        with monkeypatch.context() as patch:
            patch.setattr(provider, "write_planned", write_planned)
            first = await root.transact(handles, both, idempotency_key="k")
        assert write_trips(proxy) == ["plan"]
        theirs = [other.handle(text, name) for name in "ab"]
        mine, handles = [place(first[handle]) for handle in handles], theirs
        again = await other.transact(theirs, both, idempotency_key="k")
        assert again.replayed
        assert mine == [place(again[handle]) for handle in theirs]
        assert mine == [place(await handle.get()) for handle in theirs]
        assert [found[2:] for found in mine] == [(n, later[0].committed_at) for n in (3, 4)]
    assert sql(postgres.location, "SELECT DISTINCT skew FROM statesman_records") == [(0,)]


async def test_plans_leave_the_same_tip_and_lineage_as_the_long_way(postgres):
    async def history(namespace, planned):
        providers = [postgres.provider(namespace=namespace) for _ in "ab"]
        seen, names = [], {}
        async with (
            sa.open_root("app", STATES, providers[0]) as one,
            sa.open_root("app", STATES, providers[1]) as two,
        ):
            for provider in providers:
                provider.takes_plans = planned
            for root in one, one, two, one, two, two:
                written = await add(root, str(root is one))
                tip, cells = await providers[0].read(
                    lambda tx: (tx.tip(), tx.scan("session", None, 9))
                )
                assert tip.time / 1e6 == pytest.approx(written.committed_at.timestamp(), abs=1e-5)
                names.setdefault(f"session\t{tip.session}", len(names))
                reached = {names[c.key]: (c.value, (c.expires - tip.time) // 10**11) for c in cells}
                ages = {name: (value, age in (344, 345)) for name, (value, age) in reached.items()}
                seen.append((tip.position, tip.since, names[f"session\t{tip.session}"], ages))
        return seen

    assert await history("planned", True) == await history("long", False)


async def test_a_tip_from_a_clock_that_is_ahead_sends_a_commit_the_long_way(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, _):
        sql(postgres.location, "UPDATE statesman_namespaces SET committed_at = committed_at + 6e7")
        await add(root, "own")
        assert write_trips(proxy) == ["plan", "long"]
    assert sql(postgres.location, "SELECT MAX(skew) > 1e6 FROM statesman_records") == [(True,)]
    assert sql(postgres.location, "SELECT 1 FROM statesman_cells WHERE key = 'skew'") == [(1,)]


async def test_a_conflict_loses_nothing_and_plans_become_rare_while_they_miss(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, other):
        for turn in range(30):
            assert (await add(other, "shared")).value == 2 * turn + 1
            assert (await add(root, "shared")).value == 2 * turn + 2
        assert 1 <= write_trips(proxy).count("plan") <= 7
        for _ in range(64):
            await add(root, "own")
        proxy.flights.clear()
        await add(root, "own")
        assert write_trips(proxy) == ["plan"]


async def test_a_repeated_key_is_answered_from_its_receipt(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, _):
        first = await add(root, "own", idempotency_key="k")
        again = await add(root, "own", idempotency_key="k")
        assert (again.replayed, place(again)) == (True, place(first))
    assert (await stored(postgres, count, "own")).value == 2


async def test_what_cannot_be_planned_goes_the_long_way_at_once(postgres, proxy):
    async with two_roots(postgres, proxy) as (root, _):
        assert (await root.handle(secret, "a").set("hush")).position == 3
        assert (await root.handle(text, "a").set("x" * 100_000)).position == 4
        assert write_trips(proxy) == ["long", "long"]
        await add(root, "own")
        assert write_trips(proxy) == ["plan"]


@pytest.mark.parametrize("conflict", [False, True])
async def test_one_plan_holds_several_batches(postgres, proxy, conflict):
    class First(Commit):
        bases = property(lambda self: [(self.records[0].address, 0)])

    def commit(partition):
        made = First()
        made.records.append(Record(("app", "count", partition), 1, SET, 1, size=1, value="1"))
        return made

    commits = [commit("a"), commit("other" if conflict else "b")]
    async with two_roots(postgres, proxy), Ledger.visit(sa.PostgresProvider(proxy.url)) as ledger:
        applied = await ledger.attempt(lambda draft: [apply(draft, [c]) for c in commits[::-1]])
        if not conflict:
            assert write_trips(proxy) == ["plan"]
            assert [(a.start, a.end) for a in applied] == [(2, 3), (3, 4)]
            assert [c.records[0].position for c in commits] == [4, 3]
    assert commits[1].verdict is (Verdict.CONFLICT if conflict else Verdict.APPLIED)


def four_writers(url):
    """Each has its own thread, event loop and provider."""

    async def write(name):
        async def repeat(partition):
            for turn in range(25):
                written = await add(root, partition, idempotency_key=f"{name}{turn}")
                returned.append((written.position, written.committed_at))

        async with opened(url) as root, trio.open_nursery() as nursery:
            await repeat(f"{name} alone")
            for partition in "shared", f"{name}1", f"{name}2":
                nursery.start_soon(repeat, partition)

    returned = []
    threads = [threading.Thread(target=trio.run, args=(write, name)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(returned)


async def check_four_writers(url):
    returned = await blocking(four_writers, url)
    assert [position for position, _ in returned] == list(range(1, 401))
    assert all(a[1] <= b[1] for a, b in itertools.pairwise(returned))
    async with opened(url, read_only=True) as root, root.feed(count) as feed:
        changes = [(await anext(feed)).current for _ in returned]
        assert [(found.position, found.committed_at) for found in changes] == returned
        assert (await root.handle(count, "shared").get()).value == 100
    assert (await sa.verify(sa.PostgresProvider(url, read_only=True))).problems == ()


async def test_four_writers_leave_a_gapless_log_with_no_skew(postgres):
    await check_four_writers(postgres.location)
    assert sql(postgres.location, "SELECT DISTINCT skew FROM statesman_records") == [(0,)]


async def test_plans_pass_through_pgbouncer(pooled):  # noqa: F811
    await check_four_writers(pooled)
    landed = "SELECT COUNT(*) FROM state.statesman_cells WHERE key LIKE 'outcome%'"
    assert sql(pooled, landed)[0][0] >= 4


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

"""A commit goes to PostgreSQL as one plan, which the server checks and moves behind its tip."""

import itertools
import threading

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger.commit import Commit, Verdict, apply
from statesman_actors._ledger.ledger import Ledger
from statesman_actors._model.records import SET, Record
from tests.postgres_cluster import sql
from tests.providers.plans import (
    STATES,
    add,
    blocking,
    count,
    opened,
    page,
    place,
    secret,
    stored,
    text,
    two_roots,
    write_trips,
)
from tests.providers.plans import no_pruning as no_pruning
from tests.providers.plans import proxy as proxy
from tests.providers.test_postgres_pooler import pooled  # noqa: F401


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
        made = First(checked=-1)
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

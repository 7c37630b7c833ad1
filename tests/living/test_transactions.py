import random
from functools import partial

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, Overdraft, Source, account, background, note, opened, transfer


def accounts(root, names):
    return [root.handle(account, name) for name in names]


async def test_a_transaction_commits_all_and_returns_a_capture(storage):
    async with opened(storage.provider(), account) as root:
        a, b, c = accounts(root, "abc")
        await a.set(10)
        done = await root.transact([a, b, c], transfer(a, b, 3), metadata={"by": "ada"})
        assert (done.result, done.replayed, done.position) == (3, False, 3)
        assert [(done[h].value, done[h].revision) for h in (a, b, c)] == [(7, 2), (3, 1), (0, 0)]
        assert done[a].committed_at == done[b].committed_at
    async with opened(storage.provider(), account) as root:
        found = await root.capture(*accounts(root, "ab"))
        assert [(s.value, dict(s.metadata)) for s in found] == [(n, {"by": "ada"}) for n in (7, 3)]


async def test_a_refused_transaction_writes_nothing_and_fails_no_neighbour(provider):
    async with opened(provider, account) as root:
        a, b = accounts(root, "ab")
        await a.set(10)

        def spoiled(tx):
            tx.set(b, 500)
            tx.dispatch(a, Add(-500))

        async def refused():
            with pytest.raises(Overdraft):
                await root.transact([a, b], spoiled)

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(refused)
                nursery.start_soon(root.transact, [a, b], transfer(a, b, 1))
        assert [(s.value, s.revision) for s in await root.capture(a, b)] == [(5, 6), (5, 5)]


async def test_a_transaction_sees_its_own_writes_and_the_roots_time(provider, mock_clock):
    async with opened(provider, account) as root:
        (a,) = accounts(root, "a")

        def twice(tx):
            tx.set(a, 5)
            tx.dispatch(a, Add(1))
            return tx.get(a), tx.now

        done = await root.transact([a, a], twice)
        assert (done.result, done[a].revision) == ((6, root.now()), 1)


async def test_changing_what_a_transaction_got_changes_no_state(provider):
    items = sa.State("items", list[int])
    async with opened(provider, items) as root:
        handle = root.handle(items)
        await handle.set([1])
        await root.transact([handle], lambda tx: tx.get(handle).append(2))
        assert (await handle.get()).value == [1]


async def test_misuse_of_a_transaction_is_named_and_writes_nothing(provider):
    async with opened(provider, account, note) as root:
        (a, b), empty = accounts(root, "ab"), root.handle(note, "n")

        async def asynchronous(tx):
            tx.set(a, 1)

        for handles, function, error, words in [
            ([], lambda tx: None, ValueError, "at least one"),
            ([a], transfer(a, b, 0), ValueError, "not in this transaction"),
            ([a], asynchronous, TypeError, "plain def"),
            ([a], lambda tx: asynchronous(tx), TypeError, "plain def"),
            ([a], lambda tx: tx.dispatch(a, "add"), TypeError, "no reducer for str"),
            ([a, b], lambda tx: (tx.set(a, 1), tx.set(b, "x")), sa.InvalidValueError, "'b'"),
            ([empty], lambda tx: tx.get(empty), sa.StateUnavailableError, "ABSENT"),
        ]:
            with pytest.raises(error, match=words):
                await root.transact(handles, function)
        escaped = (await root.transact([a], lambda tx: tx)).result
        with pytest.raises(ValueError, match="not in this transaction"):
            escaped.set(a, 1)
        assert await root.partitions(account) == []


@pytest.mark.parametrize("max_active", [2, 100])
async def test_random_transfers_keep_their_sum_in_every_capture_and_as_of_read(
    provider, max_active
):
    async with opened(provider, account, max_active=max_active) as root:
        handles, sums, chance = accounts(root, "abcdef"), [], random.Random(1)
        start = await root.transact(handles, lambda tx: [tx.set(h, 1000) for h in handles])

        async def move():
            for _ in range(15):
                a, b = chance.sample(handles, 2)
                await root.transact([a, b], transfer(a, b, chance.randint(1, 9)))

        async def audit():
            while True:
                sums.append(sum(s.value for s in await root.capture(*handles)))
                sums.append(sum(handle.cached.value for handle in handles))

        async with background() as auditors, trio.open_nursery() as movers:
            auditors.start_soon(audit)
            for _ in range(6):
                movers.start_soon(move)
        end = (await root.capture(*handles)).position
        assert (end, set(sums)) == (start.position + 2 * 90, {6000})
        for position in range(start.position, end + 1):
            assert sum(s.value for s in await root.capture(*handles, as_of=position)) == 6000


async def test_opposite_lock_orders_do_not_deadlock(provider):
    async with opened(provider, account) as root:
        a, b = accounts(root, "ab")
        await a.set(100), await b.set(100)

        async def move(source, target):
            for _ in range(20):
                await root.transact([source, target], transfer(source, target, 1))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(move, a, b)
            nursery.start_soon(move, b, a)
        assert [(s.value, s.revision) for s in await root.capture(a, b)] == [(100, 41)] * 2


@pytest.mark.parametrize("use", ["get", "dispatch", "transact"])
async def test_a_loader_may_use_a_partition_of_the_transaction_that_waits_for_it(provider, use):
    async def load(context):
        a = context.root.handle(account, "a")
        if use == "dispatch":
            await a.dispatch(Add(0))
        if use == "transact":
            await context.root.transact([a], lambda tx: tx.dispatch(a, Add(0)))
        return (await a.get()).value * 2

    double = sa.State("double", int, loader=load)
    async with opened(provider, account, double) as root:
        a, loaded = root.handle(account, "a"), root.handle(double)
        await a.set(4)
        done = await root.transact([a, loaded], lambda tx: tx.dispatch(a, Add(tx.get(loaded))))
        assert done.result == 12


async def test_a_transaction_that_waits_for_a_load_holds_nothing(provider):
    source = Source(5)
    loaded = source.state()
    async with opened(provider, account, loaded) as root:
        a, slow = root.handle(account, "a"), root.handle(loaded, "x")
        source.block()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                root.transact, [a, slow], lambda tx: tx.dispatch(a, Add(tx.get(slow)))
            )
            await source.entered.wait()
            await a.dispatch(Add(1))
            await root.transact([a], lambda tx: tx.dispatch(a, Add(1)))
            source.unblock()
        assert a.cached.value == 7


@pytest.mark.parametrize("fresh_for", [0, 60])
async def test_a_transaction_loads_what_it_reads_and_does_not_restamp_it(
    provider, autojump_clock, fresh_for
):
    source = Source(5)
    loaded = source.state(freshness=sa.Freshness(fresh_for=fresh_for))
    async with opened(provider, loaded) as root:
        x, y, unread = (root.handle(loaded, name) for name in "xyz")
        await x.refresh()
        await trio.sleep(10)
        done = await root.transact([x, y, unread], lambda tx: tx.set(x, tx.get(x) + tx.get(y)))
        assert (done[x].value, done[x].fresh_until) == (10, (await x.history())[1].fresh_until)
        assert source.calls == {"x": 1 if fresh_for else 2, "y": 1}


async def test_a_transaction_whose_load_fails_writes_nothing(provider):
    source = Source()
    source.error, loaded = OSError("down"), source.state()
    async with opened(provider, account, loaded) as root:
        a, x = root.handle(account, "a"), root.handle(loaded, "x")
        with pytest.raises(sa.StateUnavailableError, match="down"):
            await root.transact([a, x], lambda tx: (tx.set(a, 1), tx.get(x)))
        assert (await a.get()).revision == 0


async def test_transactions_and_a_writer_that_never_pauses_both_advance(provider):
    async with opened(provider, account) as root, background() as nursery:
        hot, cold = accounts(root, "hc")

        async def forever(write):
            while True:
                await write()

        await hot.set(10**6)
        for _ in range(20):
            nursery.start_soon(forever, partial(hot.dispatch, Add(1)))
        for _ in range(10):
            await root.transact([hot, cold], transfer(hot, cold, 1))
        assert cold.cached.value == 10
        assert hot.cached.revision > 11
        for _ in range(20):
            nursery.start_soon(forever, partial(root.transact, [hot, cold], transfer(hot, cold, 1)))
        for _ in range(10):
            await cold.dispatch(Add(0))
        assert cold.cached.value > 10


async def test_a_partition_that_is_only_read_is_checked_too(shared):
    async with (
        opened(shared.provider(), account) as root,
        opened(shared.provider(), account) as far,
    ):
        read, written = accounts(root, "rw")
        await read.set(1)
        await far.handle(account, "r").set(2)
        done = await root.transact([read, written], lambda tx: tx.set(written, tx.get(read)))
        assert (done[written].value, done[written].revision) == (2, 1)


async def test_a_refusal_is_decided_on_the_true_heads(shared):
    async with (
        opened(shared.provider(), account) as root,
        opened(shared.provider(), account) as far,
    ):
        a, b = accounts(root, "ab")
        await a.set(0)
        await far.handle(account, "a").set(5)
        assert (await root.transact([a, b], transfer(a, b, 5))).result == 5


@pytest.mark.parametrize("steps", range(12))
async def test_a_cancelled_transaction_did_not_happen_and_one_that_returns_did(provider, steps):
    async with opened(provider, account) as root:
        a, b = accounts(root, "ab")
        await a.set(10)
        returned = []

        async def move():
            returned.append(await root.transact([a, b], transfer(a, b, 1)))

        async with background() as nursery:
            nursery.start_soon(move)
            for _ in range(steps):
                await trio.lowlevel.checkpoint()
        assert (await root.transact([a, b], transfer(a, b, 1))).result == 1 + len(returned)


@pytest.mark.parametrize("call", ["read", "write"])
async def test_an_outage_fails_a_transaction_and_frees_its_partitions(provider, call):
    faulty = FaultyProvider(provider)
    async with opened(faulty, account) as root:
        a, b = accounts(root, "ab")
        await a.set(10)
        faulty.fail(call)
        with pytest.raises(sa.ProviderError):
            await root.transact([a, b], transfer(a, b, 1))
        assert (await a.dispatch(Add(0))).value == 10
        assert (await root.transact([a, b], transfer(a, b, 1))).result == 1


async def test_closing_the_root_ends_transactions_that_wait(provider, mock_clock):
    faulty = FaultyProvider(provider)

    async def move(root):
        a, b = accounts(root, "ab")
        with pytest.raises(trio.ClosedResourceError):
            await root.transact([a, b], transfer(a, b, 0))

    async with trio.open_nursery() as nursery, opened(faulty, account) as root:
        faulty.pause("read")
        for _ in range(2):
            nursery.start_soon(move, root)
            await wait_all_tasks_blocked()


async def test_many_unloaded_partitions_cost_a_transaction_only_a_few_runs(provider):
    async def load(context):
        return int(context.partition)  # "only set" has no value to load

    def total(tx):
        runs.append(None)
        tx.set(result, sum(tx.get(handle) for handle in numbers))

    number, runs = sa.State("number", int, partitioned=True, loader=load), []
    async with sa.open_root("app", [number], provider) as root:
        numbers = [root.handle(number, str(n)) for n in range(50)]
        result = root.handle(number, "only set")
        capture = await root.transact([*numbers, result], total)
    assert (capture[result].value, len(runs)) == (1225, 4)

"""What waiting calls, and the roots of one provider, share: hand-overs, trips, commits, polls."""

import contextlib
import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.providers.brief import brief
from statesman_actors.providers.postgres.wire import Wire
from statesman_actors.providers.sql.handover import Latch
from statesman_actors.testing import FaultyProvider

count = sa.State("count", int, initial=0, partitioned=True)
note = sa.State("note", str, partitioned=True)


class Counting(FaultyProvider):
    looks = writes = 0

    async def read(self, work):
        self.looks += 1
        return await super().read(work)

    async def write(self, work):
        self.writes += 1
        return await super().write(work)

    def peek(self):
        return None


def open_app(provider, name="app"):
    return sa.open_root(name, [count, note], provider)


async def increment(root):
    return await root.handle(count, "a").update(lambda n: n + 1)


async def passes(number=20):
    for _ in range(number):
        await trio.lowlevel.checkpoint()


@contextlib.asynccontextmanager
async def queued(*providers):
    """The reads that the body starts in this nursery all wait until the body has ended."""
    gate = threading.Event()

    def hold(entered):
        return lambda _: (entered.set(), gate.wait())

    async with trio.open_nursery() as nursery:
        try:
            for provider in providers:
                nursery.start_soon(provider.read, hold(entered := threading.Event()))
                await trio.to_thread.run_sync(entered.wait)
            yield nursery
            await passes()
        finally:
            gate.set()


async def keep(results, key, call, *arguments):
    try:
        results[key] = await call(*arguments)
    except Exception as error:
        results[key] = error


@pytest.fixture
def trips(monkeypatch):
    sent, exchange = [], Wire.exchange

    def counted(self, statements, *rest, **options):
        sent.append(statements)
        return exchange(self, statements, *rest, **options)

    monkeypatch.setattr(Wire, "exchange", counted)
    return sent


@pytest.mark.parametrize(("threads", "each"), [(1, 300), (30, 1)])
async def test_few_waiters_block_the_loop_in_one_pass(tmp_path, monkeypatch, threads, each):
    blocked, block = [0], Latch.block

    class Passes(trio.abc.Instrument):
        def before_io_wait(self, timeout):
            blocked.append(0)

    def counted(self, seconds):
        block(self, seconds)
        blocked[-1] += not self.done

    async with contextlib.AsyncExitStack() as stack:
        providers = [sa.SQLiteProvider(tmp_path / f"{n}.db") for n in range(threads)]
        roots = [await stack.enter_async_context(open_app(p)) for p in providers]
        trio.lowlevel.add_instrument(Passes())
        monkeypatch.setattr(Latch, "block", counted)
        async with queued(*providers) as nursery:
            for root in roots * each:
                nursery.start_soon(root.handle(count, "a").history)
    assert 0 < max(blocked) <= 8  # of a quarter of a millisecond each


async def test_waiting_reads_share_trips(postgres, trips):
    results, provider = {}, postgres.provider()
    async with open_app(provider) as root:
        handles = [root.handle(count, str(n)) for n in range(128)]
        first = await root.transact(handles, lambda tx: [*map(tx.set, handles, range(128))])
        await root.transact(handles, lambda tx: [tx.set(h, -1) for h in handles])
        async with queued(provider) as nursery:
            trips.clear()
            for n, handle in enumerate(handles):
                nursery.start_soon(keep, results, n, handle.history)
                then = lambda h=handle: h.as_of(position=first.position)  # noqa: E731
                nursery.start_soon(keep, results, (n, "then"), then)
        assert len(trips) <= 40
    for n in range(128):
        assert [snapshot.value for snapshot in results[n]] == [-1, n]
        assert results[n, "then"].value == n


async def test_a_read_that_fails_is_large_or_is_cancelled_leaves_the_others_alone(shared):
    results, provider, large = {}, shared.provider(), "x" * 100_000

    async def cancelled(handle):
        with scope:
            return await handle.history()

    async with open_app(provider) as root:
        small = root.handle(note, "small")
        await small.set("s")
        await root.handle(note, "large").set(large)
        trouble = {
            "large": root.handle(note, "large").history,
            "future": lambda: small.as_of(position=99),
            "cancelled": lambda: cancelled(small),
            "refused": lambda: provider.read(brief(lambda tx: tx.scan("", None, "no number"))),
        }
        for name, call in trouble.items():
            scope = trio.CancelScope()
            async with queued(provider) as nursery:
                for key, each in ("before", small.history), (name, call), ("after", small.history):
                    nursery.start_soon(keep, results, key, each)
                    await passes()
                scope.cancel()
            assert [results.pop(key)[0].value for key in ("before", "after")] == ["s", "s"]
    assert results["large"][0].value == large
    assert isinstance(results["future"], ValueError)
    assert results["cancelled"] is None
    assert isinstance(results["refused"], sa.ProviderError)


async def test_a_brief_read_is_answered_without_waiting_for_a_slow_one_behind_it(shared):
    provider, answered = shared.provider(), threading.Event()

    async def history():
        await root.handle(count, "a").history()
        answered.set()

    async def slow():
        assert await provider.read(lambda _: answered.wait(30))

    async with open_app(provider) as root, queued(provider) as nursery:
        for call in history, history, slow:
            nursery.start_soon(call)
            await passes()


@contextlib.asynccontextmanager
async def open_roots(provider, number):
    """Each root is in a task of its own, and `close(n)` ends it and waits for that."""
    roots, ends = [], []

    async def hold(name, task_status):
        scope, closed = trio.CancelScope(), trio.Event()
        with scope:
            async with open_app(provider, name) as root:
                roots.append(root)
                ends.append((scope, closed))
                task_status.started()
                await trio.sleep_forever()
        closed.set()

    async def close(n):
        ends[n][0].cancel()
        await ends[n][1].wait()

    async with trio.open_nursery() as nursery:
        for n in range(number):
            await nursery.start(hold, f"root{n}")
        yield roots, close
        nursery.cancel_scope.cancel()


async def test_waiting_roots_share_a_commit_and_each_counts_its_own(storage):
    provider, results = Counting(storage.provider()), {}
    async with open_roots(provider, 30) as (roots, _):
        for root in roots:
            await increment(root)
        before, pause = provider.writes, provider.pause("write")
        async with trio.open_nursery() as nursery:
            for n, root in enumerate(roots):
                nursery.start_soon(keep, results, n, increment, root)
            await pause.reached.wait()
            await passes()
            pause.resume()
        assert provider.writes - before == 2
        assert sorted(found.position for found in results.values()) == [*range(31, 61)]
        assert {(found.value, found.revision) for found in results.values()} == {(2, 2)}
        assert {root.statistics().commits for root in roots} == {2}
    assert (await sa.verify(storage.provider())).problems == ()


@contextlib.asynccontextmanager
async def one_shared_commit(provider, roots, results, then):
    """Root 1 leads a commit that roots 2 and 3 share. `then` makes the rule that this meets."""
    for root in roots:
        await root.handle(count, "a").get()
    first = provider.pause("write")
    rule = then()
    async with trio.open_nursery() as nursery:
        for n, root in enumerate(roots):
            nursery.start_soon(keep, results, n, increment, root)
            await passes()
        first.resume()
        yield rule


async def stored(storage, number):
    values = []
    for n in range(number):
        async with open_app(storage.provider(), f"root{n}") as root:
            values.append((await root.handle(count, "a").get()).value)
    return values


@pytest.mark.parametrize("closed", [[1], [2], [1, 2], [2, 1]], ids=str)
async def test_a_root_that_closes_before_a_shared_commit_leaves_at_once(storage, closed):
    provider, results = FaultyProvider(storage.provider()), {}
    async with (
        open_roots(provider, 4) as (roots, close),
        one_shared_commit(provider, roots, results, lambda: provider.pause("write")) as pause,
    ):
        await pause.reached.wait()
        provider.pause("write")
        for n in closed:
            await close(n)
        provider.heal()
    assert all(isinstance(results[n], trio.ClosedResourceError) for n in closed)
    assert await stored(storage, 4) == [int(n not in closed) for n in range(4)]
    assert all(results[n].value == 1 for n in range(4) if n not in closed)


@pytest.mark.parametrize("closed", [1, 2])
async def test_a_root_that_closes_during_a_shared_commit_gets_its_answer(storage, closed):
    provider, results = FaultyProvider(storage.provider()), {}
    async with (
        open_roots(provider, 4) as (roots, close),
        one_shared_commit(
            provider, roots, results, lambda: provider.pause("write", after=True)
        ) as pause,
        trio.open_nursery() as nursery,
    ):
        await pause.reached.wait()
        nursery.start_soon(close, closed)
        await passes()
        pause.resume()
    assert [results[n].value for n in range(4)] == await stored(storage, 4) == [1] * 4


@pytest.mark.parametrize("committed", [True, False])
async def test_every_root_learns_the_fate_of_a_shared_commit(storage, committed):
    provider, results = FaultyProvider(storage.provider()), {}
    async with open_roots(provider, 4) as (roots, _):
        async with one_shared_commit(
            provider, roots, results, lambda: provider.lose_answer(committed=committed)
        ):
            pass
        assert [isinstance(results[n], sa.ProviderError) for n in (1, 2, 3)] == [not committed] * 3
        assert [(await increment(root)).value for root in roots] == [2, *[1 + committed] * 3]


async def test_a_conflict_of_one_root_loses_and_repeats_nothing(shared):
    provider, results = FaultyProvider(shared.provider()), {}
    async with (
        open_roots(provider, 4) as (roots, _),
        open_app(shared.provider(), "root2") as rival,
        one_shared_commit(provider, roots, results, lambda: provider.pause("write")) as pause,
    ):
        await pause.reached.wait()
        await increment(rival)
        pause.resume()
    assert [results[n].value for n in range(4)] == await stored(shared, 4) == [1, 1, 2, 1]


async def test_idle_watches_share_one_poll_whichever_roots_close(shared, autojump_clock):
    provider = Counting(shared.provider())
    async with open_roots(provider, 12) as (roots, close), trio.open_nursery() as nursery:
        seen = {}

        async def watch(n):
            with contextlib.suppress(trio.ClosedResourceError):
                async with roots[n].handle(count, "a").watch() as changes:
                    async for snapshot in changes:
                        seen[n] = snapshot.value

        for n in range(12):
            nursery.start_soon(watch, n)
        for n in range(11):
            await trio.sleep(2)
            before = provider.looks
            await trio.sleep(1)
            assert 45 <= provider.looks - before <= 55
            if n == 5:
                provider.fail("read", times=30)
            async with open_app(shared.provider(), "root11") as other:
                await increment(other)
            await trio.sleep(2 if n == 5 else 0.1)
            await wait_all_tasks_blocked()
            assert seen[11] == n + 1
            await close(n)
        nursery.cancel_scope.cancel()


async def test_a_root_finishes_its_removals_though_another_opens_beside_it(autojump_clock):
    provider = sa.MemoryProvider()

    async def stay_open(name):
        async with open_app(provider, name):
            await trio.sleep(60)

    for _ in range(20):  # the order of the two openings is chance
        async with open_app(provider) as root:
            await increment(root)
            await root.handle(count, "a").delete()
        assert await provider.read(lambda tx: tx.partitions("app", "count", "", None, 1))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stay_open, "app")
            nursery.start_soon(stay_open, "other")
        assert not await provider.read(lambda tx: tx.partitions("app", "count", "", None, 1))


async def test_a_provider_keeps_nothing_for_the_roots_that_have_closed():
    async with open_app(provider := sa.MemoryProvider()):
        for tenant in range(3):
            async with open_app(provider, f"tenant {tenant}"):
                pass
        assert "tenant" not in repr(vars(provider._roots["app"]))

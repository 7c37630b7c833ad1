import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, Overdraft, Source, account, opened, transfer

WRITES = {
    "set": lambda handle, **options: handle.set(7, **options),
    "update": lambda handle, **options: handle.update(lambda n: n + 1, **options),
    "dispatch": lambda handle, **options: handle.dispatch(Add(5), **options),
    "invalidate": lambda handle, **options: handle.invalidate(**options),
    "clear": lambda handle, **options: handle.clear(**options),
}


def pay(root, amount=3, key="pay", names="ab"):
    a, b = (root.handle(account, name) for name in names)
    return root.transact([a, b], transfer(a, b, amount), idempotency_key=key)


def facts(snapshot):
    return snapshot, snapshot.position, snapshot.committed_at, dict(snapshot.metadata)


@pytest.mark.parametrize("name", WRITES)
async def test_a_repeat_returns_the_first_result_after_pruning_and_a_restart(storage, name):
    keep = sa.Retention(revisions=1)
    options = {"idempotency_key": "k", "metadata": {"by": "ada"}, "expected_revision": 1}
    async with opened(storage.provider(retention=keep), account) as root:
        a = root.handle(account, "a")
        await a.set(1)
        first = await WRITES[name](a, **options)
        await a.set(100)
        await root.prune()
        assert len(await a.history()) == 1
    async with opened(storage.provider(retention=keep), account) as root:
        a = root.handle(account, "a")
        again = await WRITES[name](a, **options)
        assert (facts(again), first.replayed, again.replayed) == (facts(first), False, True)
        assert (await a.get()).revision == 3


async def test_a_payment_applies_once_across_a_lost_answer_pruning_and_a_restart(storage):
    keep = sa.Retention(revisions=1)
    faulty = FaultyProvider(storage.provider(retention=keep))
    async with opened(faulty, account) as root:
        await root.handle(account, "a").set(3)
        faulty.lose_answer()
        first = await pay(root)
        await root.handle(account, "b").dispatch(Add(10))
        await root.prune()
    async with opened(storage.provider(retention=keep), account) as root:
        again = await pay(root)  # were it run afresh, it would be an overdraft
        assert (again.result, again.position, again.replayed) == (3, first.position, True)
        assert list(again) == list(first)
        assert (await root.handle(account, "b").get()).value == 13


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("spanning", [True, False])
async def test_a_retry_after_an_unknown_outcome_applies_once(
    provider, autojump_clock, committed, spanning
):
    faulty = FaultyProvider(provider)
    async with opened(faulty, account) as root:
        await root.handle(account, "a").set(10)
        b = root.handle(account, "b")

        def attempt():
            return pay(root) if spanning else b.dispatch(Add(3), idempotency_key="pay")

        faulty.lose_answer(committed=committed)
        faulty.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError):
            await attempt()
        faulty.heal()
        assert (await attempt()).replayed == committed
        assert (await b.get()).value == 3


@pytest.mark.parametrize("spanning", [True, False])
async def test_simultaneous_repeats_apply_once(provider, spanning):
    async with opened(provider, account) as root:
        await root.handle(account, "a").set(100)
        b, results = root.handle(account, "b"), []

        async def attempt(key):
            done = await (
                pay(root, key=key) if spanning else b.dispatch(Add(3), idempotency_key=key)
            )
            results.append((key, done.position, done.replayed))

        for _ in range(2):
            async with trio.open_nursery() as nursery:
                for key in "xyz" * 5:
                    nursery.start_soon(attempt, key)
        assert (await b.get()).value == 9
        assert sorted(key for key, _, replayed in results if not replayed) == ["x", "y", "z"]
        assert len({(key, position) for key, position, _ in results}) == 3


async def test_the_same_key_with_another_write_is_a_mismatch(provider):
    async with opened(provider, account) as root:
        a = root.handle(account, "a")
        await a.dispatch(Add(50), idempotency_key="add")
        await a.set(60, idempotency_key="set")
        await pay(root)
        for attempt in (
            lambda: a.dispatch(Add(51), idempotency_key="add"),
            lambda: a.set(50, idempotency_key="add"),
            lambda: a.set(61, idempotency_key="set"),
            lambda: a.clear(idempotency_key="set"),
            lambda: a.dispatch(Add(-3), idempotency_key="pay"),
            lambda: pay(root, key="add"),
            lambda: pay(root, amount=4),
            lambda: pay(root, amount=400),
            lambda: pay(root, names="ba"),
            lambda: pay(root, names="ac"),
        ):
            with pytest.raises(sa.IdempotencyMismatchError, match="app:account"):
                await attempt()
        assert (await root.capture(a)).position == 4


async def test_equal_values_match_whatever_their_order(provider):
    table = sa.State("table", dict[str, frozenset[int]])
    async with opened(provider, table) as root:
        handle = root.handle(table)
        await handle.set({"a": frozenset([0, 8]), "b": frozenset()}, idempotency_key="k")
        again = await handle.set({"b": frozenset(), "a": frozenset([8, 0])}, idempotency_key="k")
        assert again.replayed


async def test_a_key_is_scoped_to_the_addresses_written(provider):
    async with opened(provider, account) as root:
        a, b, c, read = (root.handle(account, name) for name in "abcr")

        def copy_to(handle):
            return root.transact(
                [read, handle], lambda tx: tx.set(handle, tx.get(read)), idempotency_key="k"
            )

        assert not (await a.set(1, idempotency_key="k")).replayed
        assert not (await copy_to(b)).replayed
        assert not (await read.set(2, idempotency_key="k")).replayed
        assert not (await copy_to(c)).replayed
        again = [await copy_to(b), await copy_to(c)]
        assert [(done.replayed, done[read].value) for done in again] == [(True, 0), (True, 2)]


async def test_a_replayed_transaction_gives_the_result_of_its_first_time(provider, mock_clock):
    async with opened(provider, account) as root:
        a = root.handle(account, "a")

        def stamp(tx):
            return tx.dispatch(a, Add(1)), tx.now

        first = await root.transact([a], stamp, idempotency_key="k")
        mock_clock.jump(5)
        await a.set(9)
        assert (await root.transact([a], stamp, idempotency_key="k")).result == first.result


async def test_refusals_are_not_remembered(provider):
    async with opened(provider, account) as root:
        a = root.handle(account, "a")
        with pytest.raises(Overdraft):
            await a.dispatch(Add(-1), idempotency_key="take")
        with pytest.raises(Overdraft):
            await pay(root)
        await a.set(10)
        assert not (await a.dispatch(Add(-1), idempotency_key="take")).replayed
        assert not (await pay(root)).replayed
        assert a.cached.value == 6


async def test_a_key_is_free_again_after_the_window(provider, mock_clock):
    async with opened(provider, account, idempotency_window=100) as root:
        a = root.handle(account, "a")
        for wait, replayed in [(0, False), (100, True), (1, False), (99, True)]:
            mock_clock.jump(wait)
            assert (await a.dispatch(Add(5), idempotency_key="add")).replayed == replayed
            assert (await pay(root)).replayed == replayed
            await root.prune()
        assert a.cached.value == 4


@pytest.mark.parametrize("call", ["refresh", "update", "transact"])
async def test_a_repeat_needs_no_answer_from_the_source(provider, call):
    source = Source(5)
    loaded = source.state()
    async with opened(provider, loaded) as root:
        x = root.handle(loaded, "x")
        attempt = {
            "refresh": lambda: x.refresh(idempotency_key="k"),
            "update": lambda: x.update(abs, idempotency_key="k"),
            "transact": lambda: root.transact(
                [x], lambda tx: tx.set(x, tx.get(x)), idempotency_key="k"
            ),
        }[call]
        first = await attempt()
        await x.invalidate()
        again = await attempt()
        assert (again.replayed, again.position, source.calls) == (True, first.position, {"x": 1})


async def test_a_repeat_after_erasing_writes_nothing_and_shows_no_value(provider):
    async with opened(provider, account) as root:
        a = root.handle(account, "a")
        await a.set(10, idempotency_key="set")
        await pay(root)
        await a.erase()
        again, paid = await a.set(10, idempotency_key="set"), await pay(root)
        assert (again.replayed, paid.replayed) == (True, True)
        assert {(s.operation, s.value) for s in (again, paid[a])} == {(sa.Operation.ERASED, 0)}
        assert (await a.get()).revision == 3

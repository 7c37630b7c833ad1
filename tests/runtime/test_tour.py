"""One pass through every feature, as an application would combine them."""

from datetime import datetime, timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle


@attrs.frozen
class Account:
    balance: int = 0
    fee_at: datetime | None = None


@attrs.frozen
class Deposit:
    amount: int


def deposit(account, command):
    if account.balance + command.amount < 0:
        raise ValueError("overdraft")
    return attrs.evolve(account, balance=account.balance + command.amount)


async def fetch_rate(load):
    load.deps.append(load.partition)
    await trio.sleep(1)
    return float(len(load.deps))


account = sa.State(
    "bank/account",
    Account,
    partitioned=True,
    initial=Account(),
    reducers={Deposit: deposit},
    timer=sa.Timer(lambda a: a.fee_at, lambda a: Account(a.balance - 1)),
)
rate = sa.State(
    "fx/rate",
    float,
    partitioned=True,
    loader=fetch_rate,
    freshness=sa.Freshness(fresh_for=60),
    refresh=sa.Refresh(on_signals=["rates"], across_processes=True),
)


async def test_a_bank_runs_restarts_and_prunes(storage, autojump_clock):
    retention, loads, seen = sa.Retention(revisions=50), [], []
    provider = storage.provider(retention=retention)
    async with sa.open_root("bank", [account, rate], provider, deps=loads) as root:
        ada, bob = root.handle(account, "ada"), root.handle(account, "bob")
        euro = root.handle(rate, "EUR")
        async with trio.open_nursery() as nursery:
            for _ in range(100):
                nursery.start_soon(ada.dispatch, Deposit(1))
                nursery.start_soon(euro.get, sa.Read.FRESH)
        assert (ada.cached.value.balance, loads) == (100, ["EUR"])
        with pytest.raises(ValueError, match="overdraft"):
            await bob.dispatch(Deposit(-1))

        def transfer(tx):
            tx.dispatch(ada, Deposit(-10))
            return tx.dispatch(bob, Deposit(10)).balance

        before = await root.capture(ada, bob)
        first = await root.transact([ada, bob], transfer, idempotency_key="t")
        again = await root.transact([bob, ada], transfer, idempotency_key="t")
        assert (first.result, again.result, again.replayed) == (10, 10, True)
        assert (await ada.as_of(position=first.position - 1)).value.balance == 100
        assert await root.revert(account, to=before.position) == 2

        async with ada.watch() as changes:
            assert (await anext(changes)).value.balance == 100
            await ada.set(Account(100, root.now() + timedelta(seconds=0.2)))
            assert [(await anext(changes)).value.balance for _ in range(2)] == [100, 99]

        await root.signal("rates")
        await settle(root)
        assert (await euro.update(lambda value: value * 2)).value == 4.0

        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "audit", seen.append, rate)
            await settle(root)
            nursery.cancel_scope.cancel()
        assert [change.current.operation for change in seen] == [
            sa.Operation.REFRESHED,
            sa.Operation.INVALIDATED,
            sa.Operation.REFRESHED,
            sa.Operation.UPDATED,
        ]
        await bob.erase()
        await root.prune()

    async with sa.open_root("bank", [account, rate], storage.provider(retention=retention)) as root:
        found = await root.get_many(account, await root.partitions(account))
        assert {name: s.value.balance for name, s in found.items()} == {"ada": 99, "bob": 0}
        assert len(await root.handle(account, "ada").history()) == 50
        results = await root.dispatch_many(account, [("bob", Deposit(5)), ("bob", Deposit(-6))])
        assert (results[0].value.balance, type(results[1])) == (5, ValueError)
        assert (await root.health()).ok

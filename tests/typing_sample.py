"""A user's program, for mypy. Each `type: ignore` marks a mistake that it must report."""

from datetime import timedelta
from typing import assert_type

import attrs

import statesman_actors as sa


@attrs.frozen
class Account:
    balance: int = 0


@attrs.frozen
class Closed:
    reason: str


@attrs.frozen
class Deposit:
    amount: int


@attrs.frozen
class Withdraw:
    amount: int


class Client:
    async def rate_for(self, currency: str) -> float:
        return 1.0


def deposit(account: Account, command: Deposit) -> Account:
    return Account(account.balance + command.amount)


def withdraw(account: Account, command: Withdraw) -> Account:
    return Account(account.balance - command.amount)


async def fetch_rate(load: sa.LoadContext[float, Client]) -> float:
    assert_type(load.partition, str)
    assert_type(load.previous, sa.Snapshot[float])
    assert_type(load.deps, Client)
    return await load.deps.rate_for(load.partition)


async def fetch_token(load: sa.LoadContext[str]) -> sa.Loaded[str]:
    return sa.Loaded("token", fresh_for=timedelta(minutes=5))


async def fetch_user(load: sa.LoadContext[Account | None]) -> Account | None:
    return None


account = sa.State(
    "account", Account, initial=Account(), reducers={Deposit: deposit, Withdraw: withdraw}
)
rate = sa.State(
    "rate",
    float,
    loader=fetch_rate,
    freshness=sa.Freshness(fresh_for=timedelta(minutes=1), stale_while_revalidate=300),
    refresh=sa.Refresh(timeout=timedelta(seconds=5), on_signals=["rates"], warm=[None]),
)
token = sa.State("token", str, loader=fetch_token)
user = sa.State("user", Account | None, loader=fetch_user)
either = sa.State("either", Account | Closed, initial=Account())
scores = sa.State("scores", dict[str, list[int]], initial={})


async def inferred() -> None:
    provider = sa.MemoryProvider()
    async with sa.open_root("bank", [account, rate, token, user, either, scores], provider) as root:
        assert_type(root, sa.Root)
        ada, euro = root.handle(account), root.handle(rate)
        assert_type(ada, sa.Handle[Account])
        assert_type(await ada.get(), sa.Snapshot[Account])
        assert_type((await euro.get(sa.Read.FRESH)).value, float)
        assert_type((await root.handle(token).get()).value, str)
        assert_type((await root.handle(user).get()).value, Account | None)
        assert_type((await root.handle(either).get()).value, Account | Closed)
        assert_type((await root.handle(either).set(Closed("gone"))).value, Account | Closed)
        assert_type((await root.handle(scores).get()).value, dict[str, list[int]])
        assert_type(ada.cached.value, Account)
        assert_type((await ada.dispatch(Deposit(1))).value, Account)
        assert_type((await ada.update(lambda old: Account(old.balance + 1))).value, Account)
        assert_type(await ada.history(), list[sa.Snapshot[Account]])
        assert_type(await root.get_many(rate, ["EUR"]), dict[str, sa.Snapshot[float]])

        capture = await root.capture(ada, euro)
        assert_type(capture[ada], sa.Snapshot[Account])
        assert_type(capture[euro], sa.Snapshot[float])

        done = await root.transact([ada, euro], lambda tx: tx.get(ada).balance * tx.get(euro))
        assert_type(done.result, float)
        assert_type(done[ada], sa.Snapshot[Account])

        async with ada.watch() as changes:
            async for snapshot in changes:
                assert_type(snapshot, sa.Snapshot[Account])
        async with root.handle(account, "a").feed() as own:
            async for page in own.pages():
                assert_type(page, list[sa.Change[Account]])
        async with root.feed(account) as feed:
            async for change in feed:
                assert_type(change.current, sa.Snapshot[Account])


async def rejected(root: sa.Root, tx: sa.Transaction) -> None:
    ada = root.handle(account)
    await ada.set("rich")  # type: ignore[arg-type]
    await ada.set(None)  # type: ignore[arg-type]
    await root.handle(either).set(Deposit(1))  # type: ignore[arg-type]
    await ada.update(str.upper)  # type: ignore[arg-type]
    await ada.get("fresh")  # type: ignore[arg-type]
    root.handle(account, 7)  # type: ignore[arg-type]
    tx.set(ada, "rich")  # type: ignore[misc]
    _ = (await root.handle(user).get()).value.balance  # type: ignore[union-attr]
    ada.cached.value = Account()  # type: ignore[misc]
    sa.Freshness(fresh_for="60")  # type: ignore[arg-type]

"""A user's program, for mypy. Each `type: ignore` marks a mistake that it must report."""

from datetime import datetime, timedelta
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


async def found(root: sa.Root) -> None:
    state = sa.State("a", Account, partitioned=True, indexes=["balance"])
    page = await root.find(state, {"balance": sa.Between(0, None)})
    assert_type(await root.scan(state, after=page[-1]), list[sa.Snapshot[Account]])
    assert_type(await root.find(state, {"balance": 1}, after=page[-1]), list[sa.Snapshot[Account]])
    assert_type(await root.count(state, {"balance": 1}), int)
    await root.find(state, {"balance": 1}, after=7)  # type: ignore[arg-type]


async def rejected(root: sa.Root, tx: sa.Transaction) -> None:
    ada = root.handle(account)
    await ada.set("rich")  # type: ignore[arg-type]
    await ada.set(None)  # type: ignore[arg-type]
    await root.handle(either).set(Deposit(1))  # type: ignore[arg-type]
    await ada.update(str.upper)  # type: ignore[arg-type]
    await ada.get("fresh")  # type: ignore[arg-type]
    root.handle(account, 7)  # type: ignore[call-overload]
    tx.set(ada, "rich")  # type: ignore[misc]
    _ = (await root.handle(user).get()).value.balance  # type: ignore[union-attr]
    ada.cached.value = Account()  # type: ignore[misc]
    sa.Freshness(fresh_for="60")  # type: ignore[arg-type]


# Actors


@attrs.frozen
class Order:
    item: str = ""
    placed: datetime | None = None


@attrs.frozen
class Reserve:
    order: str


@attrs.frozen
class Charge:
    amount: int


@attrs.frozen
class Paid:
    pass


@attrs.frozen
class Declined:
    pass


@attrs.frozen
class Place(sa.Ask[int]):
    item: str


@attrs.frozen
class Items(sa.Ask[list[str] | None]):
    pass


class Shop:
    async def charge(self, amount: int, *, key: str) -> bool:
        return True


def place(order: Order, command: Place, ctx: sa.Context) -> sa.Step[Order]:
    return sa.Step(
        Order(command.item, placed=ctx.now),
        reply=40,
        send=[sa.Send(stock, command.item, Reserve(order=ctx.partition))],
        effects=[Charge(40)],
    )


def paid(order: Order, command: Paid) -> Order:
    return order


def declined(order: Order, command: Declined, ctx: sa.Context) -> Order:
    assert_type(ctx.now, datetime)
    assert_type(ctx.partition, str)
    return Order()


def items(order: Order, command: Items) -> sa.Step[Order]:
    return sa.Step(order, reply=[order.item])


def reserve(count: int, command: Reserve) -> int | sa.Step[int]:
    later = sa.Send(orders, command.order, Declined(), after=timedelta(seconds=1))
    return count - 1 if count else sa.Step(count, send=(later,), effects=[Paid(), Charge(1)])


async def charge(effect: Charge, ctx: sa.EffectContext[Shop]) -> Paid | Declined:
    return Paid() if await ctx.deps.charge(effect.amount, key=ctx.id) else Declined()


async def notify(effect: Paid, ctx: sa.EffectContext[Shop]) -> None:
    assert_type(ctx.deps, Shop)
    assert_type(ctx.id, str)
    assert_type(ctx.attempt, int)
    assert_type(ctx.root, sa.Root)


async def without_deps(effect: Declined, ctx: sa.EffectContext) -> None:
    pass


def give_up(effect: Charge, fault: sa.Fault) -> Declined:
    return Declined()


def placed_at(order: Order) -> datetime | None:
    return order.placed


def fire_value(order: Order) -> Order:
    return Order()


def fire_step(order: Order) -> sa.Step[Order]:
    return sa.Step(Order())


def fire_value_at(order: Order, ctx: sa.Context) -> Order:
    return Order(placed=ctx.now)


def fire_step_at(order: Order, ctx: sa.Context) -> sa.Step[Order]:
    return sa.Step(Order(placed=ctx.now))


def close(account: Account | Closed, command: Declined, ctx: sa.Context) -> sa.Step[Closed]:
    return sa.Step(Closed("declined"))


def reopen(account: Account | Closed, command: Paid) -> Account:
    return Account()


orders = sa.State(
    "order",
    Order,
    partitioned=True,
    initial=Order(),
    reducers={Place: place, Paid: paid, Declined: declined},
    effects={Charge: charge},
)
stock = sa.State("stock", int, partitioned=True, initial=0, reducers={Reserve: reserve})
mixed = sa.State(
    "mixed",
    Order,
    reducers={Place: place, Paid: paid, Declined: declined, Items: items},
    effects={
        Charge: sa.Effect(charge, timeout=timedelta(seconds=5), attempts=3, on_failure=give_up),
        Paid: notify,
        Declined: without_deps,
        Reserve: None,
    },
)
only_steps = sa.State("steps", Order, reducers={Place: place, Items: items})
closable = sa.State("closable", Account | Closed, reducers={Declined: close, Paid: reopen})


async def actors_inferred(root: sa.Root) -> None:
    price = await root.handle(orders, "17").ask(Place("tea"))
    assert_type(price, int)
    assert_type(await root.handle(mixed).ask(Items(), idempotency_key="k"), list[str] | None)
    assert_type(orders, sa.State[Order])
    assert_type(stock, sa.State[int])
    assert_type(mixed, sa.State[Order])
    assert_type(only_steps, sa.State[Order])
    assert_type(closable, sa.State[Account | Closed])

    assert_type(sa.State("a", Order, timer=sa.Timer(placed_at, fire_value)), sa.State[Order])
    assert_type(sa.State("a", Order, timer=sa.Timer(placed_at, fire_step)), sa.State[Order])
    assert_type(sa.State("a", Order, timer=sa.Timer(placed_at, fire_value_at)), sa.State[Order])
    assert_type(sa.State("a", Order, timer=sa.Timer(placed_at, fire_step_at)), sa.State[Order])
    assert_type(sa.Timer(placed_at, fire_step), sa.Timer[Order])
    assert_type(sa.Timer(placed_at, fire_step_at), sa.Timer[Order])
    assert_type(sa.State("a", int, reducers={Paid: lambda n, _: n + 1}), sa.State[int])

    tea = root.handle(stock, "tea")
    assert_type(await tea.update(lambda n: sa.Step(n, effects=[Paid()])), sa.Snapshot[int])
    assert_type((await root.transact([tea], lambda tx: tx.dispatch(tea, Reserve("1")))).result, int)
    await tea.send(Reserve("17"), after=timedelta(minutes=1), idempotency_key="k")
    for stuck in await root.stuck():
        assert_type(stuck.error, sa.Fault)
        assert_type(await root.retry(stuck.id), bool)


def wrong_step(order: Order, command: Paid) -> sa.Step[str]:
    return sa.Step("paid")


def wrong_value(order: Order, command: Paid, ctx: sa.Context) -> str:
    return "paid"


def wrong_context(order: Order, command: Paid, ctx: int) -> Order:
    return order


def not_async(effect: Charge, ctx: sa.EffectContext[Shop]) -> Paid:
    return Paid()


async def actors_rejected(root: sa.Root, ctx: sa.EffectContext[Shop]) -> sa.Step[Order]:
    sa.State("a", Order, reducers={Deposit: deposit})  # type: ignore[dict-item]
    sa.State("a", Order, reducers={Place: place, Paid: wrong_step})  # type: ignore[dict-item]
    sa.State("a", Order, reducers={Place: place, Paid: wrong_value})  # type: ignore[dict-item]
    sa.State("a", Order, reducers={Paid: wrong_step})  # type: ignore[dict-item]
    sa.State("a", Order, reducers={Paid: wrong_value})  # type: ignore[dict-item]
    sa.State("a", Order, reducers={Paid: wrong_context})  # type: ignore[dict-item]
    sa.State("a", int, timer=sa.Timer(placed_at, fire_step_at))  # type: ignore[misc]
    sa.State("a", Order, effects={Charge: not_async})  # type: ignore[dict-item]
    await root.handle(orders, "17").ask(Paid())  # type: ignore[arg-type]
    await root.handle(stock, "tea").update(lambda n: sa.Step("none"))  # type: ignore[arg-type]
    await ctx.deps.refund()  # type: ignore[attr-defined]
    sa.Send("stock", "tea", Reserve("17"))  # type: ignore[arg-type]
    sa.Step(Order(), send=[Reserve("17")])  # type: ignore[list-item]
    return sa.Step("paid")  # type: ignore[arg-type]


async def fetch_rates(loads: list[sa.LoadContext[float, Client]]) -> dict[str, float]:
    raise sa.RetryAfter(timedelta(seconds=5))


async def fetch_some_rates(
    loads: list[sa.LoadContext[float]],
) -> dict[str, float | sa.Loaded[float] | Exception]:
    raise sa.RetryAfter("5")  # type: ignore[arg-type]


assert_type(sa.State("rates", float, loader=sa.batched(fetch_rates)), sa.State[float])
assert_type(sa.State("rates", float, loader=sa.batched(fetch_some_rates, 10)), sa.State[float])
sa.batched(fetch_rate)  # type: ignore[arg-type]
wrong_rates: sa.State[str] = sa.State("rates", str, loader=sa.batched(fetch_rates))  # type: ignore[arg-type]


async def compute_balance(ctx: sa.DerivedContext) -> int:
    assert_type(ctx.partition, str)
    return assert_type(await ctx.get(ledger_accounts, ctx.partition), Account).balance


async def compute_overdrawn(ctx: sa.DerivedContext) -> bool:
    return assert_type(await ctx.get(balance, ctx.partition), int) < 0


ledger_accounts = sa.State("ledger", Account, partitioned=True)
balance = sa.Derived("balance", int, compute_balance, partitioned=True)
overdrawn = sa.Derived("overdrawn", bool, compute_overdrawn, partitioned=True)


async def derived_states() -> None:
    async with sa.open_root(
        "bank", [ledger_accounts, balance, overdrawn], sa.MemoryProvider()
    ) as root:
        handle = assert_type(root.handle(balance, "ada"), sa.DerivedHandle[int])
        assert_type(await handle.get(), sa.Snapshot[int])
        assert_type(handle.cached.value, int)
        assert_type(await handle.wait_for(lambda found: found.value > 0), sa.Snapshot[int])
        async with handle.watch() as changes:
            async for snapshot in changes:
                assert_type(snapshot.value, int)
        await handle.set(1)  # type: ignore[attr-defined]
        await root.capture(handle)  # type: ignore[arg-type]
        sa.Derived("a", str, compute_balance)  # type: ignore[arg-type]


def threads() -> None:
    with sa.open_portal("bank", [ledger_accounts], sa.MemoryProvider(), max_active=10) as portal:
        handle = assert_type(portal.root.handle(ledger_accounts, "ada"), sa.Handle[Account])
        assert_type(portal.call(handle.get, sa.Read.FRESH), sa.Snapshot[Account])
        assert_type(portal.call(handle.update, lambda account: account).value, Account)
        for snapshot in portal.iterate(handle.watch()):
            assert_type(snapshot.value, Account)
        portal.call(handle.set, 1)  # type: ignore[arg-type]
    sa.open_portal("bank", [], sa.MemoryProvider(), most_active=10)  # type: ignore[call-arg]

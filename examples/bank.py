"""A small bank on SQLite: concurrent deposits, a refusal, a shared load, an outage, a capture.

    python examples/bank.py

It keeps bank.db in the current folder, so a second run starts from the first run's balances.
"""

import logging

import attrs
import trio

import statesman_actors as sa

OWNERS = ("ada", "bob", "cyd")
DEPOSITS_EACH = 2_000
READERS = 1_000


@attrs.frozen
class Account:
    balance: int = 0


@attrs.frozen
class Deposit:
    amount: int


@attrs.frozen
class Withdraw:
    amount: int


class OverdraftError(Exception):
    pass


def deposit(account: Account, command: Deposit) -> Account:
    return Account(account.balance + command.amount)


def withdraw(account: Account, command: Withdraw) -> Account:
    if command.amount > account.balance:
        raise OverdraftError(f"cannot take {command.amount:,} from {account.balance:,}")
    return Account(account.balance - command.amount)


@attrs.define
class RateService:
    """Stands in for a slow remote API."""

    up: bool = True
    calls: int = 0

    async def rate_for(self, currency: str) -> float:
        self.calls += 1
        await trio.sleep(0.1)
        if not self.up:
            raise ConnectionError("the rate service is down")
        return {"EUR": 1.08, "GBP": 1.27}[currency]


async def fetch_rate(load: sa.LoadContext[float, RateService]) -> float:
    return await load.deps.rate_for(load.partition)


account = sa.State(
    "bank/account",
    Account,
    partitioned=True,
    initial=Account(),
    reducers={Deposit: deposit, Withdraw: withdraw},
)
rate = sa.State(
    "fx/rate", float, partitioned=True, loader=fetch_rate, freshness=sa.Freshness(fresh_for=60)
)


async def show_balances(root: sa.Root, title: str) -> None:
    capture = await root.capture(*(root.handle(account, owner) for owner in OWNERS))
    balances = ", ".join(f"{each.partition} {each.value.balance:,}" for each in capture)
    print(f"{title}, captured at position {capture.position:,}\n  {balances}")


async def deposit_concurrently(root: sa.Root) -> None:
    print(f"{DEPOSITS_EACH * len(OWNERS):,} concurrent deposits, each on disk when it returns")
    deposits = {root.handle(account, owner): Deposit(n) for n, owner in enumerate(OWNERS, 1)}
    before = await root.capture(*deposits)
    async with trio.open_nursery() as nursery:
        for _ in range(DEPOSITS_EACH):
            for handle, command in deposits.items():
                nursery.start_soon(handle.dispatch, command)
    for handle, command in deposits.items():
        gained = (await handle.get()).value.balance - before[handle].value.balance
        print(f"  {handle.partition}: {DEPOSITS_EACH:,} deposits of {command.amount} = {gained:,}")


async def overdraw(ada: sa.Handle[Account]) -> None:
    print("An overdraft")
    try:
        await ada.dispatch(Withdraw(1_000_000_000))
    except OverdraftError as refusal:
        print(f"  refused: {refusal}")


async def share_a_load(euro: sa.Handle[float], service: RateService) -> None:
    print(f"{READERS:,} concurrent readers of an exchange rate")
    await euro.invalidate()  # an earlier run may have left a fresh one
    async with trio.open_nursery() as nursery:
        for _ in range(READERS):
            nursery.start_soon(euro.get, sa.Read.FRESH)
    print(f"  EUR is {euro.cached.value}; calls to the rate service: {service.calls}")


async def ride_out_an_outage(euro: sa.Handle[float], service: RateService) -> None:
    print("An outage")
    service.up = False
    await euro.refresh()
    last_known = await euro.get(allow_last_known_on_fault=True)
    print(f"  last known: {last_known.value}, {last_known.status.name} ({last_known.error})")
    try:
        await euro.get(sa.Read.FRESH)
    except sa.StateUnavailableError as refusal:
        print(f"  a FRESH read raises {type(refusal).__name__}")


async def main() -> None:
    service, storage = RateService(), sa.SQLiteProvider("bank.db")
    async with sa.open_root("bank", [account, rate], storage, deps=service) as root:
        await show_balances(root, "Opening balances")
        await deposit_concurrently(root)
        await overdraw(root.handle(account, "ada"))
        await share_a_load(root.handle(rate, "EUR"), service)
        await ride_out_an_outage(root.handle(rate, "EUR"), service)
        await show_balances(root, "Closing balances")
    print("Run it again: the balances are in bank.db.")


if __name__ == "__main__":
    logging.getLogger("statesman_actors").setLevel(logging.ERROR)  # the outage is staged
    trio.run(main)

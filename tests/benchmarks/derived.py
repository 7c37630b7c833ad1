"""Reads of a derived state whose inputs have not changed, against reads of a stored one."""

import statesman_actors as sa
from tests.benchmarks.bank import Account, empty_root, name
from tests.benchmarks.harness import Race, in_tasks, race, trial
from tests.benchmarks.headline import expiring, gets

KINDS = "current", "savings", "loan"


async def add_up(ctx):
    return sum([(await ctx.get(expiring, f"{ctx.partition} {kind}")).balance for kind in KINDS])


wealth = sa.Derived("bank/wealth", int, add_up, partitioned=True)


async def unchanged(kind, tasks):
    async with empty_root(kind, [expiring, wealth]) as root:
        handles = [root.handle(wealth, name(task)) for task in range(tasks)]
        for handle in handles:
            for each in KINDS:
                await root.handle(expiring, f"{handle.partition} {each}").set(Account(balance=1))
            assert (await handle.get()).value == len(KINDS)
        return await in_tasks([handle.get for handle in handles])


def derived():
    stored = {"`get()` of a stored value": trial(gets, "sqlite", 64)}
    title = "`get()` of an unchanged `Derived` with three inputs, SQLite, 64 tasks"
    race("Derived states", [Race(title, trial(unchanged, "sqlite", 64), stored, 0.4)])

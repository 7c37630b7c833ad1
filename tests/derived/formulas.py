"""A graph of derived states, the writes to its inputs, and what it is to compute one directly."""

from functools import partial

import statesman_actors as sa
from tests.derived.domain import or_else, together

NAMES = "abc"
LIFETIME = 1000


async def load(ctx):
    return 100 + ctx.previous.revision


STORED = {
    state.path: state
    for state in [
        sa.State("balance", int, partitioned=True, initial=0),
        sa.State("choice", int, partitioned=True, initial=0),
        sa.State("extra", int, partitioned=True),
        sa.State("login", int, partitioned=True, expire_after=LIFETIME),
        sa.State("rate", int, partitioned=True, loader=load),
    ]
}


async def total(get, name):
    """Always 0, since balances change only by transfers."""
    return sum([await get("balance", each) for each in NAMES])


async def chosen(get, name):
    n = await get("choice", name)
    return await get(("balance", "extra", "login", "rate")[n % 4], NAMES[n // 4 % 3])


async def left(get, name):
    return await or_else(-1, get("chosen", name)) + await get("balance", name)


async def right(get, name):
    return await or_else(-2, get("chosen", name)) * 1000 + await or_else(7, get("login", name))


async def top(get, name):
    sides = await together(*(partial(get, path, name) for path in ("left", "right", "total")))
    return sum(sides) + (await get("rate", name) if sides[0] % 2 else 0)


async def chain(get, name):
    """Over partitions of itself, as far as the extras reach."""
    extra, following = await or_else(None, get("extra", name)), NAMES.partition(name)[2][:1]
    return await get("chain", following) + extra if extra and following else await get("top", name)


FORMULAS = {formula.__name__: formula for formula in (total, chosen, left, right, top, chain)}


def declare(stored=STORED, observe=None):
    """All states by path. `observe(path, name, value)` hears of each value that is computed."""

    async def compute(formula, ctx):
        value = await formula(lambda path, name: ctx.get(states[path], name), ctx.partition)
        if observe is not None:
            observe(formula.__name__, ctx.partition, value)
        return value

    states = stored | {
        path: sa.Derived(path, int, partial(compute, formula), partitioned=True)
        for path, formula in FORMULAS.items()
    }
    return states


async def directly(read, path, name):
    """With nothing remembered. `await read(path, name)` gives a stored value."""
    if path not in FORMULAS:
        return await read(path, name)
    return await FORMULAS[path](partial(directly, read), name)


def random_write(rng):
    kind = rng.choice(["transfer", "transfer", "set", "set", "set", "clear", "erase", "delete"])
    path = rng.choice(["choice", "choice", "extra", "login", "rate"])
    if path == "rate" and rng.random() < 0.5:
        kind = "invalidate"
    return kind, path, *rng.sample(NAMES, 2), rng.randrange(12)


async def write(root, states, kind, path, name, other, n):
    handle = root.handle(states[path], name)
    if kind == "transfer":
        source, target = (root.handle(states["balance"], each) for each in (name, other))

        def transfer(tx):
            tx.set(source, tx.get(source) - n)
            tx.set(target, tx.get(target) + n)
            tx.set(handle, n)

        await root.transact([source, target, handle], transfer)
    elif kind == "set":
        await handle.set(n)
    else:
        await getattr(handle, kind)()

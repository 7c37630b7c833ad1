"""Every call on every provider, by size and mutability of the value, with latencies."""

import itertools
from functools import partial

import attrs
import trio

import statesman_actors as sa
from tests.benchmarks.bank import empty_root, name
from tests.benchmarks.harness import in_tasks, number, percentile, table

KINDS = ("memory", "sqlite", "postgres")
SIZES = {"100 B": 100, "10 KB": 10_000, "1 MB": 1_000_000}


@attrs.frozen
class Frozen:
    count: int
    lines: tuple[str, ...]


@attrs.define
class Mutable:
    count: int
    lines: list[str]


def bump(value, _=None):
    return attrs.evolve(value, count=value.count + 1)


def _calls(root, state, loaded, value):
    """Each takes a handle. Those that leave no value behind come last."""
    serial = itertools.count()

    async def cached(handle):
        await handle.get(sa.Read.CACHED)

    async def first(subscription):
        async with subscription as changes:
            await anext(changes)

    def pair(handle):
        return handle, root.handle(state, name(0))

    def transact(handle):
        return root.transact(pair(handle), lambda tx: [tx.dispatch(h, 1) for h in pair(handle)])

    return {
        "get(CACHED)": cached,
        "get": lambda h: h.get(),
        "capture": lambda h: root.capture(*pair(h)),
        "watch, first": lambda h: first(h.watch()),
        "as_of": lambda h: h.as_of(position=h.cached.position),
        "set": lambda h: h.set(value),
        "update": lambda h: h.update(bump),
        "dispatch, keyed": lambda h: h.dispatch(1, idempotency_key=str(next(serial))),
        "transact": transact,
        "refresh": lambda h: root.handle(loaded, h.partition).refresh(),
        "history(10)": lambda h: h.history(10),
        "health": lambda h: root.health(),
        "invalidate": lambda h: h.invalidate(),
        "clear": lambda h: h.clear(),
        "erase": lambda h: h.erase(),
    }


def summary(rate, latencies):
    p50, p99 = (number(percentile(latencies, share) * 1000) for share in (0.5, 0.99))
    return f"{number(rate)} ({p50}, {p99})"


async def measure(call, handles, tasks):
    latencies, turns = [], itertools.cycle(handles)
    rate = await in_tasks([lambda: call(next(turns))] * tasks, latencies)
    return summary(rate, latencies)


async def _column(kind, cls, size):
    lines = ["x" * 77] * max(1, size // 80)
    value = cls(0, tuple(lines) if cls is Frozen else lines)

    async def load(_):
        return value

    state = sa.State("doc", cls, partitioned=True, initial=value, reducers={int: bump})
    loaded = sa.State("loaded", cls, partitioned=True, loader=load)
    async with empty_root(kind, [state, loaded]) as root:
        await root.dispatch_many(state, [(name(i), 1) for i in range(100)])
        handles = [root.handle(state, name(i)) for i in range(100)]
        calls = _calls(root, state, loaded, value)
        return {title: await measure(call, handles, 16) for title, call in calls.items()}


def calls():
    shapes = {
        f"{label}, {cls.__name__.lower()}": (cls, size)
        for label, size in SIZES.items()
        for cls in (Frozen, Mutable)
    }
    for kind in KINDS:
        columns = [trio.run(partial(_column, kind, *shape)) for shape in shapes.values()]
        rows = [[f"`{title}`", *(column[title] for column in columns)] for title in columns[0]]
        table(
            f"Calls a second (p50, p99 in ms), 16 tasks, 100 partitions, {kind}",
            ["Call", *shapes],
            rows,
        )

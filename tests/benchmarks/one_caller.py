"""One caller's wait for each call of actors, deletion, finding, derived states and loaders.

It runs on every provider and host, with small and large values. A hot partition has just been
read. A cold one has not been touched since the root was opened.
"""

import asyncio
import itertools
import logging
import statistics
import time
from datetime import UTC, datetime

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.benchmarks.bank import empty_storage
from tests.benchmarks.calls import KINDS
from tests.benchmarks.harness import number, table

SIZES = {"100 B": 100, "100 KB": 100_000}
_TIMES = 15  # each call is made on so many partitions


@attrs.frozen
class Doc:
    tag: str
    text: str
    edits: int = 0


@attrs.frozen
class Edit(sa.Ask[int]):
    pass


@attrs.frozen
class Poison:
    pass


@attrs.frozen
class Done:
    pass


def edit(value, _):
    return sa.Step(attrs.evolve(value, edits=value.edits + 1), reply=value.edits)


def refuse(value, _):
    raise ValueError("this message is parked")


async def length_of(ctx):
    return len((await ctx.get(doc, ctx.partition)).text)


doc = sa.State("doc", Doc, partitioned=True, indexes=["tag"], reducers={Edit: edit, Poison: refuse})
length = sa.Derived("length", int, length_of, partitioned=True)


async def load_all(loads):
    return dict.fromkeys((load.partition for load in loads), 1)


async def load_one(_):
    return 1


async def ask_for_a_pause(_):
    raise sa.RetryAfter(3600)


def _loaded(path, loader, **refresh):
    return sa.State(path, int, partitioned=True, loader=loader, refresh=sa.Refresh(**refresh))


batched = _loaded("batched", sa.batched(load_all))
single_use = _loaded("single-use", load_one, repeatable=False)
paused = _loaded("paused", ask_for_a_pause)
_PAST = datetime(2020, 1, 1, tzinfo=UTC)
_TIMERS = {
    "now": sa.Timer(lambda armed: _PAST if armed else None, lambda _: False),
    "later": sa.Timer(lambda _: _PAST.replace(year=9000), lambda armed: armed),
}
alarm = sa.State("alarm", bool, partitioned=True, timer=_TIMERS)


async def work(effect, _):
    return Done()


job = sa.State(
    "job",
    bool,
    partitioned=True,
    initial=False,
    reducers={Edit: lambda _, edit: sa.Step(False, effects=[edit]), Done: lambda *_: True},
    effects={Edit: work},
)
STATES = doc, length, batched, single_use, paused, alarm, job


async def _first(subscription):
    async with subscription as changes:
        await anext(changes)


async def _applied(root, name):
    handle = root.handle(doc, name)
    await handle.send(Edit())
    await handle.wait_for(lambda snapshot: snapshot.value.edits)


async def _derived_after_a_write(root, name):
    await root.handle(doc, name).set(Doc(name, ""))
    await root.handle(length, name).get()


async def _first_page(root, name):
    async with root.handle(doc, name).feed() as changes:
        await anext(changes.pages())


async def _fired(root, name):
    handle = root.handle(alarm, name)
    await handle.set(True)
    await handle.wait_for(lambda snapshot: not snapshot.value)


async def _worked(root, name):
    handle = root.handle(job, name)
    await handle.dispatch(Edit())
    await handle.wait_for(lambda snapshot: snapshot.value)


async def _delete_in_a_transaction(root, name):
    handle = root.handle(doc, name)
    await root.transact([handle], lambda tx: tx.delete(handle))


def _calls(parked):
    """Each takes a root and a partition's name. `parked` has the id of a message for each name."""
    return {
        "`ask`": lambda root, name: root.handle(doc, name).ask(Edit()),
        "`ask`, keyed": lambda root, name: root.handle(doc, name).ask(Edit(), idempotency_key="k"),
        "`send`, delayed": lambda root, name: root.handle(doc, name).send(Edit(), after=3600),
        "`send`, until applied": _applied,
        "An effect, until its result is applied": _worked,
        "`handle.feed`, first": lambda root, name: _first(root.handle(doc, name).feed()),
        "`pages()`, first": _first_page,
        "`scan`": lambda root, name: root.scan(doc, name),
        "`find`": lambda root, name: root.find(doc, {"tag": name}),
        "`count`": lambda root, name: root.count(doc, {"tag": name}),
        "`invalidate(where=)`": lambda root, name: root.invalidate(doc, where={"tag": name}),
        "Derived `get`": lambda root, name: root.handle(length, name).get(),
        "Derived `watch`, first": lambda root, name: _first(root.handle(length, name).watch()),
        "Derived `wait_for`": lambda root, name: root.handle(length, name).wait_for(bool),
        "`set`, then derived `get`": _derived_after_a_write,
        "A `batched` load, alone": lambda root, name: root.handle(batched, name).get(),
        "A load with `repeatable=False`": lambda root, name: root.handle(single_use, name).get(),
        "`get` during a `RetryAfter`": lambda root, name: root.handle(paused, name).get(),
        "`set`, until a named timer fires": _fired,
        "`stuck`": lambda root, name: root.stuck(),
        "`retry`": lambda root, name: root.retry(parked[name]),
        "`discard`": lambda root, name: root.discard(parked[name]),
        "`handle.delete`": lambda root, name: root.handle(doc, name).delete(),
        "`tx.delete`": _delete_in_a_transaction,
        "`root.delete`": lambda root, name: root.delete(doc, partition_prefix=name),
    }


def _names(title, heat):
    return [f"{title} {heat} {n:02}" for n in range(_TIMES)]


async def _fill(storage, size):
    async with sa.open_root("bench", STATES, storage.provider()) as root:
        async with trio.open_nursery() as nursery:
            for title, heat in itertools.product(_calls({}), ("hot", "cold")):
                for name in _names(title, heat):
                    nursery.start_soon(root.handle(doc, name).set, Doc(name, "x" * size))
        for title, heat in itertools.product(("`retry`", "`discard`"), ("hot", "cold")):
            for name in _names(title, heat):
                await root.handle(doc, name).send(Poison())
        await settle(root)
        return {stuck.partition: stuck.id for stuck in await root.stuck()}


async def _measure(root, parked, perform):
    """The median milliseconds of each call, hot and cold. `perform` makes one call."""
    medians = {}
    for (title, call), heat in itertools.product(_calls(parked).items(), ("hot", "cold")):
        seconds = []
        for name in _names(title, heat):
            if heat == "hot":
                await perform(root.handle(length, name).get)
            started = time.perf_counter()
            await perform(call, root, name)
            seconds.append(time.perf_counter() - started)
        medians.setdefault(title, []).append(number(statistics.median(seconds) * 1000))
    return {title: ", ".join(both) for title, both in medians.items()}


async def _in_a_loop(storage, parked):
    async with sa.open_root("bench", STATES, storage.provider()) as root:
        return await _measure(root, parked, lambda call, *arguments: call(*arguments))


def _through_a_portal(storage, parked):
    async def perform(call, *arguments):
        portal.call(call, *arguments)

    with sa.open_portal("bench", STATES, storage.provider()) as portal:
        try:
            _measure(portal.root, parked, perform).send(None)  # it never yields
        except StopIteration as finished:
            return finished.value


HOSTS = {
    "Trio": lambda *arguments: trio.run(_in_a_loop, *arguments),
    "asyncio": lambda *arguments: asyncio.run(_in_a_loop(*arguments)),
    "portal": _through_a_portal,
}


def one_caller():
    logging.getLogger("statesman_actors").disabled = True  # the parked messages
    for kind in KINDS:
        columns = {}
        for (label, size), host in itertools.product(SIZES.items(), HOSTS):
            with empty_storage(kind) as storage:
                columns[f"{label}, {host}"] = HOSTS[host](storage, trio.run(_fill, storage, size))
        rows = [[title, *(column[title] for column in columns.values())] for title in _calls({})]
        table(f"Median milliseconds (hot, cold), {kind}", ["Call", *columns], rows)

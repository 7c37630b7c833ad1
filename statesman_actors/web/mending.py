"""The answers to POST. Each calls one of the command line's actions, and tells the running root."""

from __future__ import annotations

from .._admin import actions
from .._admin.shown import Shown
from .asking import Ask
from .source import NotFound


async def invalidate(ask: Ask) -> Shown:
    ask.only("state partition prefix")
    source, path, partition = ask.source, ask.text("state"), ask.optional("partition")
    prefix = ask.name("prefix")
    state = await source.read(lambda tx: source.state(tx, path))
    count = await source.change(actions.invalidate, state, partition, prefix)
    await source.invalidated([path], partition, load=False)
    return {"invalidated": count}


async def signal(ask: Ask) -> Shown:
    ask.only("name partition")
    source, name, partition = ask.source, ask.text("name"), ask.optional("partition")
    counts = await source.change(actions.signal, source.root, name, partition)
    await source.invalidated(counts, partition, load=True)
    return {"invalidated": sum(counts.values()), "states": counts}


async def retry(ask: Ask) -> Shown:
    ask.only("id")
    return _work(ask, await ask.source.change(actions.retry, ask.source.root, ask.text("id")))


async def discard(ask: Ask) -> Shown:
    ask.only("id")
    return _work(ask, await ask.source.change(actions.discard, ask.source.root, ask.text("id")))


def _work(ask: Ask, found: bool) -> Shown:
    if not found:
        raise NotFound("Nothing is stuck with this id. It may have been mended meanwhile.")
    ask.source.work_changed()
    return {"id": ask.text("id")}


async def skip(ask: Ask) -> Shown:
    ask.only("consumer position")
    source, name, position = ask.source, ask.text("consumer"), ask.number("position", 1)
    if position is None:
        raise ValueError("The parameter position is missing. It is in the consumer's failing_on.")
    await source.change(actions.skip_change, source.root, name, position)
    return {"consumer": name, "skipped": position}


async def forget(ask: Ask) -> Shown:
    ask.only("consumer")
    source, name = ask.source, ask.text("consumer")
    if not await source.change(actions.forget_consumer, source.root, name):
        raise NotFound(f"Root {source.root!r} has no consumer {name!r}.")
    source.consumer_forgotten(name)
    return {"consumer": name}

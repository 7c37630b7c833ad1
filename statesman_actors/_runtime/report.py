"""Statistics and health."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import trio

from .._ledger import cursors
from .._model.errors import StatesmanError
from .._model.events import ConsumerLag, FailingLoads, Health, Problem, Statistics
from .._model.records import describe
from .._model.snapshots import Undecodable
from .._model.times import micros, to_datetime

if TYPE_CHECKING:
    from .runtime import Runtime

_HEALTH_TIMEOUT = 5


def statistics(runtime: Runtime) -> Statistics:
    counted, active = runtime.telemetry, runtime.directory.active
    return Statistics(
        active_partitions=len(active),
        pending_writes=sum(actor.pending for actor in active) + runtime.transactor.waiting,
        loads_in_flight=len(runtime.loader.busy),
        subscribers=runtime.tail.subscribers,
        commits=counted.commits,
        batches=counted.batches,
        conflicts=counted.conflicts,
        head_checks=counted.head_checks,
        loads=counted.loads,
        faults=counted.faults,
        activations=counted.activations,
        evictions=counted.evictions,
        timers_fired=counted.timers_fired,
        storage_errors=counted.storage_errors,
    )


async def health(runtime: Runtime) -> Health:
    ledger, provider = runtime.ledger, runtime.ledger.provider
    lags: dict[str, cursors.Lag] = {}
    trouble: str | None = f"{provider!r} gave no answer within {_HEALTH_TIMEOUT} s"
    with trio.move_on_after(_HEALTH_TIMEOUT):
        try:
            lags = await runtime.read_at_tip(lambda tx, _: cursors.lags(tx, runtime.name))
            await _forget_mended(runtime)
            trouble = None
            await _try_a_write(runtime)
        except StatesmanError as error:
            trouble = str(error)
    now = runtime.now()
    consumers = tuple(consumer_lag(name, lag, now) for name, lag in lags.items())
    problems = *_storage_problems(runtime), *_state_problems(runtime), *_stuck(consumers)
    writer_ok = ledger.writable or provider.read_only
    return Health(trouble, writer_ok, _failing_loads(runtime), consumers, problems)


def consumer_lag(name: str, lag: cursors.Lag, now: int) -> ConsumerLag:
    seconds = 0.0 if lag.since is None else max(0, now - lag.since) / 1e6
    if lag.failure is None:
        return ConsumerLag(name, lag.position, lag.lag, seconds)
    failure = lag.failure.error, to_datetime(lag.failure.since)
    return ConsumerLag(name, lag.position, lag.lag, seconds, *failure)


async def _try_a_write(runtime: Runtime) -> None:
    """A service that is taken for unhealthy may get no more writes to show that it has recovered.

    A write cannot be cancelled once storage has it, so it runs in a task of its own.
    """
    if runtime.ledger.write_trouble is None:
        return
    done = trio.Event()

    async def rehearse() -> None:
        try:
            with trio.move_on_after(_HEALTH_TIMEOUT), contextlib.suppress(StatesmanError):
                await runtime.rehearse()
        finally:
            done.set()

    runtime.check_open()
    runtime.spawn(rehearse, f"{runtime.name} health")
    await done.wait()


async def _forget_mended(runtime: Runtime) -> None:
    """An undecodable record is a problem only while it is a head."""
    noted = [
        (kind, address) for kind in runtime.kinds.values() for address in kind.undecodable.found
    ]
    slots = [kind.slot(address[2] or None) for kind, address in noted]
    if slots:
        await runtime.checker.survey(slots)
    for slot in slots:
        if not isinstance(slot.head.stored()._cause, Undecodable):
            slot.kind.undecodable.forget(slot.address)


def _storage_problems(runtime: Runtime) -> Iterator[Problem]:
    ledger, subject = runtime.ledger, repr(runtime.ledger.provider)
    if (trouble := ledger.rewound) is not None:
        yield Problem("rewound", subject, str(trouble.error), to_datetime(trouble.since))
    elif (trouble := ledger.write_trouble) is not None:
        yield Problem("writes", subject, str(trouble.error), to_datetime(trouble.since))
    for error, seconds in () if runtime.closed else ledger.provider.setbacks():
        yield Problem("upkeep", subject, str(error), to_datetime(runtime.now() - micros(seconds)))


def _state_problems(runtime: Runtime) -> Iterator[Problem]:
    for address, retry in runtime.timers.failing():
        yield Problem("timer", describe(address), retry.error, to_datetime(retry.since))
    for kind in runtime.kinds.values():
        for address, oldest in islice(kind.undecodable.found.items(), 1):
            yield Problem("schema", describe(address), oldest.error, to_datetime(oldest.since))


def _stuck(consumers: Iterable[ConsumerLag]) -> Iterator[Problem]:
    for consumer in consumers:
        if consumer.error is not None and consumer.failing_since is not None:
            yield Problem("consumer", consumer.name, consumer.error, consumer.failing_since)


def _failing_loads(runtime: Runtime) -> tuple[FailingLoads, ...]:
    failing = []
    for path, kind in runtime.kinds.items():
        if outages := [o for slot in kind.slots.values() if (o := slot.current_outage)]:
            first = min(outages, key=lambda outage: outage.since)
            failing.append(
                FailingLoads(path, len(outages), to_datetime(first.since), first.error_type)
            )
    return tuple(failing)

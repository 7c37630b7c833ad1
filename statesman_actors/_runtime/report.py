"""Statistics and health."""

from __future__ import annotations

from typing import TYPE_CHECKING

import trio

from .._ledger import claims
from .._model.errors import StatesmanError
from .._model.events import ConsumerLag, FailingLoads, Health, Statistics
from .._model.times import to_datetime
from ..providers.protocol import Reader

if TYPE_CHECKING:
    from .runtime import Runtime

_HEALTH_TIMEOUT = 5


def statistics(runtime: Runtime) -> Statistics:
    counted, active = runtime.telemetry, runtime.directory.active
    return Statistics(
        active_partitions=len(active),
        pending_writes=sum(actor.pending for actor in active) + len(runtime.transactor.waiting),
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
    ledger = runtime.ledger

    def read(tx: Reader) -> dict[str, claims.Lag]:
        ledger.note(tx.tip())
        return claims.lags(tx, runtime.name)

    lags: dict[str, claims.Lag] = {}
    trouble: str | None = f"{ledger.provider!r} gave no answer within {_HEALTH_TIMEOUT} s"
    with trio.move_on_after(_HEALTH_TIMEOUT):
        try:
            lags, trouble = await runtime.read(read), None
        except StatesmanError as error:
            trouble = str(error)
    now = runtime.now()
    consumers = tuple(consumer_lag(name, lag, now) for name, lag in lags.items())
    writer_ok = ledger.writable or ledger.provider.read_only
    return Health(trouble, writer_ok, _failing_loads(runtime), consumers)


def consumer_lag(name: str, lag: claims.Lag, now: int) -> ConsumerLag:
    seconds = 0.0 if lag.since is None else max(0, now - lag.since) / 1e6
    return ConsumerLag(name, lag.position, lag.lag, seconds)


def _failing_loads(runtime: Runtime) -> tuple[FailingLoads, ...]:
    failing = []
    for path, kind in runtime.kinds.items():
        if outages := [o for slot in kind.slots.values() if (o := slot.current_outage)]:
            first = min(outages, key=lambda outage: outage.since)
            failing.append(
                FailingLoads(path, len(outages), to_datetime(first.since), first.error_type)
            )
    return tuple(failing)

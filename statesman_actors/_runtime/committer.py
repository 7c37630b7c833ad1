"""Group commit: whatever flights are ready go to storage as one transaction."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import trio

from .._ledger.commit import Applied, Condition, Verdict, apply
from .._ledger.ledger import busy_pause
from .._model.records import Cell
from ..providers.protocol import PAGE_BYTES, Busy
from .flight import Chain, Flight
from .request import Request
from .waiting import Bell

if TYPE_CHECKING:
    from .runtime import Runtime

_BATCH_RECORDS = 4096
_CROWD = 64  # flights
_BUILD_SECONDS = 15e-6  # about what the event loop spends on a write


class Committer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ready: deque[Flight] = deque()
        self._bell = Bell()
        self._busy_attempts = 0  # in a row, that found the lock taken
        self._most_flights = _BATCH_RECORDS  # in the next batch

    def add(self, flight: Flight) -> None:
        self._ready.append(flight)
        if not self._bell.rung:
            self._bell.ring()

    async def run(self) -> None:
        try:
            while True:
                await self._bell.wait()
                if batch := self._take():
                    await self._commit(batch)
                del batch  # or an idle root would keep its evicted actors and their values
        finally:
            _return(self._ready)

    def _take(self) -> list[Flight]:
        batch: list[Flight] = []
        ready, records, size = self._ready, 0, 0
        while (
            ready
            and len(batch) < self._most_flights
            and records < _BATCH_RECORDS
            and size < PAGE_BYTES
        ):
            flight = ready.popleft()
            if flight.withdrawn:  # rebuilt here and now, or cancellations could starve the rest
                flight.chain.take_back(flight, relaunch=True)
            else:
                batch.append(flight)
                records += len(flight.records)
                size += flight.size
        if ready:
            self._bell.ring()
        return batch

    def _pace(self, flights: int, seconds: float) -> None:
        """Keep a steady crowd of writers from moving in step, storage and loop idle by turns.

        A batch then takes only as many flights as the loop can build while storage works on the
        one before. On slow storage that is all of them.
        """
        if flights >= _CROWD:
            self._most_flights = max(_CROWD, int(seconds / _BUILD_SECONDS))

    async def _commit(self, batch: list[Flight]) -> None:
        runtime, started = self._runtime, trio.current_time()
        self._most_flights = _BATCH_RECORDS
        try:
            applied = await runtime.ledger.attempt(lambda draft: apply(draft, batch))
        except Exception as cause:
            error = cause if isinstance(cause, Busy) else runtime.storage_failed(cause)
            for flight in batch:
                flight.fail(error)
            if isinstance(error, Busy):
                self._busy_attempts += 1
                await trio.sleep(busy_pause(self._busy_attempts))
            return
        except BaseException:
            _return(batch)
            raise
        self._busy_attempts = 0
        self._land(batch, applied)
        if applied.lock_kept:  # let every chain rebuild in time for the next batch, and fit in it
            await trio.lowlevel.checkpoint()
        else:
            self._pace(len(batch), trio.current_time() - started)

    def _land(self, batch: list[Flight], applied: Applied) -> None:
        runtime = self._runtime
        for flight in batch:
            flight.land(applied)
        landed = [flight for flight in batch if flight.verdict is Verdict.APPLIED]
        runtime.telemetry.committed(landed, applied.end - applied.start)
        runtime.tail.advance(applied.end)
        runtime.timers.notice(landed)
        runtime.pruner.notice(landed)
        if any(flight.erased for flight in landed):
            runtime.tail.erasures += 1


def _return(flights: Sequence[Flight]) -> None:
    for flight in flights:
        flight.chain.take_back(flight)


class _Errand(Request):
    def __init__(self, conditions: Sequence[Condition], cells: Sequence[Cell]) -> None:
        self._conditions, self._cells = conditions, cells

    def subject(self) -> str:
        return self._conditions[0].key.replace("\t", " ")

    def join(self, flight: Flight, now: int) -> bool:
        for condition in self._conditions:
            flight.require(self, condition)
        flight.cells = self._cells
        return True

    def rebuffed(self, key: str, found: Cell | None) -> bool:
        return False


class _Alone(Chain):
    __slots__ = ()

    def resume(self) -> None:
        self.launch()


async def put_if(runtime: Runtime, conditions: Sequence[Condition], *cells: Cell) -> bool:
    """Store cells with the next batch if the conditions hold, and say whether they did."""
    runtime.check_open()
    errand, chain = _Errand(conditions, cells), _Alone(runtime, ())
    chain.queue.append(errand)
    chain.launch()
    return bool(await errand.wait())

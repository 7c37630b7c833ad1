"""Prunes in the background, woken by commits and by records that come of age."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import trio

from .._ledger import prune
from .._model.checks import MAX_NUMBER
from .._model.errors import StatesmanError, WriterChangedError
from .._model.times import FOREVER, micros
from .waiting import Bell

if TYPE_CHECKING:
    from .flight import Flight
    from .runtime import Runtime

_DELAY = 1
"""Pruning trails the log by a second or a step, so that a feed which keeps up meets no gap."""

_RETRY = 5


class Pruner:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        provider = runtime.ledger.provider
        self._bounded = bool(provider.capabilities.retention) or any(runtime.retentions.values())
        self._wanted, self._pressing = Bell(), Bell()
        self._upto = 0

    def notice(self, flights: Sequence[Flight] = ()) -> None:
        if self._bounded or any(flight.receipts for flight in flights):
            self._wanted.ring()
            if self._runtime.tail.position - self._upto >= prune.STEP:
                self._pressing.ring()

    async def prune(self, upto: int = MAX_NUMBER) -> int:
        """Take steps until there is nothing to do. Returns when time will bring more."""
        runtime = self._runtime
        upto = min(upto, (await runtime.checker.look())[0])
        while True:
            progress = await runtime.write(
                lambda draft: prune.step(
                    draft.tx, runtime.name, runtime.retentions, draft.now, upto
                )
            )
            if not progress.more:
                return progress.wake_at

    async def run(self) -> None:
        runtime = self._runtime
        if runtime.ledger.provider.read_only:
            return
        wake_at = 0 if self._bounded else runtime.ledger.sweep_at
        while True:
            await self._wanted.wait_until(wake_at, runtime.now())
            try:
                wake_at = await self._prune_soon()
            except WriterChangedError:
                wake_at = FOREVER
            except StatesmanError:
                wake_at = runtime.now() + micros(_RETRY)

    async def _prune_soon(self) -> int:
        self._upto = (await self._runtime.checker.look())[0]
        self._runtime.tail.advance(self._upto)
        self._pressing.rung = False
        with trio.move_on_after(_DELAY):
            await self._pressing.wait()
        return await self.prune(self._upto)

"""Calling a consumer's handler on one change, and deciding what its failure means."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Literal

import attrs
import trio

from ..._model.records import describe
from ..._model.snapshots import Snapshot, StateUnavailableError
from ..failures import FailureLog, logger
from ..host import current_host
from ..waiting import interruptible
from .page import Change

OnError = Callable[[Change[Any], Exception], Literal["retry", "skip"] | None]


@attrs.frozen
class Delivery:
    name: str
    handler: Callable[[Change[Any]], object]
    on_error: OnError | None
    timeout: float | None
    log: FailureLog

    @interruptible
    async def attempt(self, change: Change[Any]) -> Exception | None:
        """Returns the handler's error."""
        try:
            result = self.handler(change)
            if inspect.isawaitable(result):
                result = current_host().application(result)
                if self.timeout is None:
                    await result
                    return None
                with trio.move_on_after(self.timeout) as scope:
                    await result
                if scope.cancelled_caught:
                    raise trio.TooSlowError(f"the handler timed out after {self.timeout:g} s")
        except Exception as error:
            return error
        return None

    def passes_over(self, change: Change[Any], error: Exception) -> bool:
        """Decide whether a change that failed is skipped, and log that."""
        current, consumer = change.current, f"Consumer {self.name!r}"
        if _only_lacks(current, error):
            logger.warning(
                "%s passes over change %s: its handler asked for the value of %s, which is %s.",
                *(consumer, change.id, describe(current._record.address), current.status.name),
            )
            return True
        try:
            skips = self._skips(change, error)
        except Exception as failure:
            self.log.add(f"{consumer} on_error", f"{consumer}: on_error failed", failure)
            skips = False
        what = f"{consumer} {'skips' if skips else 'will retry'} change {change.id}"
        self.log.add(consumer, what, error, each=skips)
        return skips

    def _skips(self, change: Change[Any], error: Exception) -> bool:
        decision: object = None if self.on_error is None else self.on_error(change, error)
        if inspect.iscoroutine(decision):
            decision.close()
        if decision not in ("retry", "skip", None):
            raise TypeError(f"on_error must return 'retry', 'skip' or None, not {decision!r}")
        return decision == "skip"


def _only_lacks(snapshot: Snapshot[Any], error: BaseException) -> bool:
    """Whether all that went wrong, in the handler or its tasks, was to ask for this value."""
    if isinstance(error, BaseExceptionGroup):
        return all(_only_lacks(snapshot, inner) for inner in error.exceptions)
    return isinstance(error, StateUnavailableError) and error.snapshot is snapshot

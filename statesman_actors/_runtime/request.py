"""The life of a request: waiting, handed over, done. Cancellation is decided here.

A waiting request can be withdrawn at any moment. One that storage has taken cannot: its caller
stays until the verdict, and is cancelled only if that sends the request back to waiting.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import trio
from trio.lowlevel import Abort, RaiseCancelT, Task, current_task, reschedule, wait_task_rescheduled

from .._model.records import Address, Cell

if TYPE_CHECKING:
    from .flight import Flight


class Request:
    result: Any = None
    error: BaseException | None = None
    done = False
    flight: Flight | None = None
    appends = False  # whether its flight holds a record of its making
    give_up_at: float | None = None  # set at its first setback
    _task: Task | None = None
    _raise_cancel: RaiseCancelT | None = None

    def subject(self) -> str:
        """What its errors are about."""
        raise NotImplementedError

    def join(self, flight: Flight, now: int) -> Any:
        """Add this request's part to a commit. What it returns or raises counts if that lands."""
        raise NotImplementedError

    def rebuffed(self, key: str, found: Cell | None) -> Any:
        """The result, given that a condition of this request's failed on the cell with that key."""
        raise NotImplementedError

    def needs(self, address: Address) -> bool:
        """Whether it depends on that head, which is one of its flight's."""
        return True

    def release(self) -> None:
        """Give back what it held. Called once."""

    def withdrawn(self) -> None:
        """Its caller was cancelled, and it may still lie in a queue."""

    def finish(self) -> None:
        self.done, self.flight = True, None
        self.release()
        if self._task is not None:
            reschedule(self._task)

    def succeed(self, result: Any) -> None:
        if not self.done:
            self.result, self.error = result, None
            self.finish()

    def bounce(self, result: Any) -> Any:
        """From `join`: answer at once, with a result that needs no confirmation."""
        self.succeed(result)
        return result

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self.error = error
            self.finish()

    def come_back(self) -> bool:
        """Its flight was not applied. Returns whether it is waiting again."""
        if self.done:
            return False
        self.flight, self.result, self.error, self.appends = None, None, None, False
        if self._raise_cancel is not None:
            try:
                self._raise_cancel()
            except BaseException as cancelled:
                self.fail(cancelled)
        return not self.done

    @trio.lowlevel.enable_ki_protection
    async def wait(self) -> Any:
        """There is no checkpoint after the result is in."""
        if not self.done:
            self._task = current_task()
            await wait_task_rescheduled(self._abort)
        if self.error is not None:
            raise self.error
        return self.result

    def _abort(self, raise_cancel: RaiseCancelT) -> Abort:
        if self.flight is None or self.flight.withdraw():
            self._task = None
            self.finish()
            self.withdrawn()
            return Abort.SUCCEEDED
        self._raise_cancel = raise_cancel
        return Abort.FAILED

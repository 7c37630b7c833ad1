"""The life of a request: waiting, handed over, done. Cancellation is decided here.

A waiting request can be withdrawn at any moment. One that storage has taken cannot: its caller
stays until the verdict, and is cancelled only if that sends the request back to waiting.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._model.records import Address, Cell
from ..waiting import Sleeper, protected
from .proposal import Proposal


class Request(Sleeper):
    """A subclass says what it adds to a commit. Its caller awaits `wait`."""

    __slots__ = (
        "_error",
        "_give_up_at",
        "_proposal",
        "_raise_cancel",
        "_result",
        "appends",
        "done",
    )

    def __init__(self) -> None:
        self._task = None
        self.done = False
        self.appends = False  # whether the commit that it is in holds a record of its own
        self._proposal: Proposal | None = None  # while it is handed over
        self._result: Any = None
        self._error: BaseException | None = None
        self._give_up_at: float | None = None
        self._raise_cancel: Callable[[], object] | None = None

    def subject(self) -> str:
        """What its errors are about."""
        raise NotImplementedError

    def propose(self, proposal: Proposal) -> Any:
        """Add this request's part to a commit. What it returns or raises counts if that lands."""
        raise NotImplementedError

    def result_if_unmet(self, key: str, found: Cell | None) -> Any:
        """The result, given that one of its conditions failed on the cell with that key."""
        raise NotImplementedError

    def needs(self, address: Address) -> bool:
        """Whether it depends on that head, which is one of its commit's."""
        return True

    def release(self) -> None:
        """Give back what it held. Called once, when it is done."""

    def withdrawn(self) -> None:
        """Its caller was cancelled, and it may still lie in a queue."""

    @protected
    async def wait(self) -> Any:
        """`Cancelled` means that nothing was written. There is no checkpoint after the result."""
        if not self.done:
            await self._sleep()
        if self._error is not None:
            raise self._error
        return self._result

    def hand_over(self, proposal: Proposal) -> bool:
        """Join a commit. Returns false if it is done already, or has answered without it."""
        if self.done:
            return False
        size = len(proposal.records)
        try:
            self._result = self.propose(proposal)
        except BaseException as refusal:
            self._error = refusal
        if self.done:
            return False
        self._proposal = proposal
        self.appends = len(proposal.records) > size
        return True

    @property
    def failed(self) -> bool:
        """Whether it has ended with an error, or will if its commit lands."""
        return self._error is not None

    def come_back(self) -> bool:
        """Its commit was not applied. Returns whether it is waiting again."""
        if self.done:
            return False
        self._proposal, self._result, self._error, self.appends = None, None, None, False
        if self._raise_cancel is not None:
            try:
                self._raise_cancel()
            except BaseException as cancelled:
                self.fail(cancelled)
        return not self.done

    def out_of_patience(self, now: float, patience: float) -> bool:
        """Count a setback. Returns whether they have lasted for `patience` seconds."""
        if self._give_up_at is None:
            self._give_up_at = now + patience
        return now >= self._give_up_at

    def finish(self) -> None:
        """End with what `propose` returned or raised."""
        self.done, self._proposal = True, None
        self.release()
        self._wake()

    def answer(self, result: Any) -> Any:
        """End with a result that needs no commit. `propose` may return this."""
        if not self.done:
            self._result, self._error = result, None
            self.finish()
        return result

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self._error = error
            self.finish()

    def unmet(self, key: str, found: Cell | None) -> None:
        if not self.done:
            self.answer(self.result_if_unmet(key, found))

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        if self._proposal is None or self._proposal.withdraw():
            return True
        self._raise_cancel = raise_cancel
        return False

    def _stopped(self) -> None:
        self.finish()
        self.withdrawn()


class Turn(Request):
    """A message that is no part of a commit. It is done once all before it have landed."""

    __slots__ = ("_on_turn", "taken")

    def __init__(self, on_turn: Callable[[], object] | None = None) -> None:
        super().__init__()
        self._on_turn, self.taken = on_turn, False

    def take(self) -> None:
        """`on_turn` runs now, before the next message is looked at."""
        if not self.done:
            self.taken = True
            if self._on_turn is not None:
                self._on_turn()
            self.finish()

"""Lanes that this process cannot serve for now, through no fault of the item at their front.

Nothing of this is stored, since another process may well be able to.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..._ledger import queue
from ..._model.snapshots import describe_error
from ..._model.times import backoff, micros
from ..failures import FailureLog
from ..waiting import Announcer

MAX_BACKOFF = 30

_MOST = 10_000  # lanes. One that is forgotten is tried again by the next sweep.
_FOR_EACH_FORGOTTEN = 0.001  # seconds by which that is put off, several times what a try takes


class Rest(NamedTuple):
    subject: str
    error: str
    failures: int
    since: int
    until: int


class Rests:
    def __init__(
        self, what: str, failures: FailureLog, now: Callable[[], int], *, sensitive: bool
    ) -> None:
        self._what, self._failures, self._now, self._sensitive = what, failures, now, sensitive
        self._rests: dict[str, Rest] = {}
        self.ends_at = Announcer[int]()
        self.forgotten = Announcer[float]()  # with the time by which to put off the next sweep

    def begin(self, item_id: str, subject: str, error: Exception) -> None:
        """Rest the lane whose first item this is. Health shows the id, for `discard`."""
        lane = queue.lane_in(item_id)
        now, last = self._now(), self._rests.pop(lane, None)
        failures, since = (1, now) if last is None else (last.failures + 1, last.since)
        until = now + micros(backoff(failures, 0.1, MAX_BACKOFF))
        text = f"{item_id} has to wait: {describe_error(error, sensitive=self._sensitive)}"
        self._rests[lane] = Rest(subject, text, failures, since, until)
        if len(self._rests) > _MOST:
            del self._rests[next(iter(self._rests))]
            self.forgotten.announce(_FOR_EACH_FORGOTTEN)
        what = f"{self._what.capitalize()} for {subject} have to wait"
        self._failures.add(self._what, what, error, sensitive=self._sensitive)
        self.ends_at.announce(until)

    def end(self, lane: str) -> None:
        if self._rests:
            self._rests.pop(lane, None)

    def until(self, lane: str, retry_at: int) -> int:
        """When the lane may be served, given the `retry_at` of its first item."""
        rest = self._rests.get(lane)
        time = retry_at if rest is None else max(retry_at, rest.until)
        # A pause that ends later than any can was set by a clock that is ahead.
        return 0 if time and time > self._now() + micros(MAX_BACKOFF) else time

    def lanes(self) -> dict[str, Rest]:
        """The resting lanes. Another process may have emptied some of them since."""
        return dict(self._rests)

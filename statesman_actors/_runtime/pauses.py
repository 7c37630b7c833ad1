"""The sources that have asked, with `RetryAfter`, to be left alone. Nothing of it is stored."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from .._model.errors import RetryAfter
from .._model.events import Problem
from .._model.times import micros, to_datetime
from .clock import steady_clock
from .waiting import Announcer

Source = TypeVar("Source")


def longest_pause(errors: Iterable[BaseException]) -> RetryAfter | None:
    """It looks into groups, since that is how an error comes out of a nursery."""
    inner = (
        longest_pause(e.exceptions) if isinstance(e, BaseExceptionGroup) else e for e in errors
    )
    asked = (error for error in inner if isinstance(error, RetryAfter))
    return max(asked, key=lambda error: error.seconds, default=None)


class Pauses(Generic[Source]):
    """They are timed on Trio's clock, so setting the wall clock neither ends nor extends one."""

    def __init__(self) -> None:
        self._clock = steady_clock()
        self._until: dict[Source, float] = {}
        self._since: dict[Source, float] = {}
        self.begun = Announcer[Source]()

    def note(self, source: Source, error: BaseException) -> None:
        """The source has failed. A pause that it asks for never shortens an earlier one."""
        asked = longest_pause([error])
        if asked is not None and asked.seconds > self.left(source):
            if not self.left(source):
                self._since[source] = self._clock()
            self._until[source] = self._clock() + asked.seconds
            self.begun.announce(source)

    def problem(self, source: Source, subject: str, what: str, now: int) -> Iterator[Problem]:
        """For `health()`, if the source is being left alone."""
        if left := self.left(source):
            since = to_datetime(now - micros(self._clock() - self._since[source]))
            text = f"{what} raised RetryAfter, and is left alone for another {math.ceil(left)} s."
            yield Problem("paused", subject, text, since)

    def left(self, source: Source) -> float:
        """Seconds until the source may be called again, or 0."""
        if source not in self._until:
            return 0
        return max(0, self._until[source] - self._clock())

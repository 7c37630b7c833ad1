"""The errors of the package. Each pickles, and says what happened, where, and what to do.

`StateUnavailableError` holds a snapshot, so it is in `snapshots.py`.
"""

from __future__ import annotations

import math
from typing import Any, Literal, Self

from .times import Duration, to_seconds


class StatesmanError(Exception):
    """The base of every error that this package defines."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.args), self.__dict__

    def _about(self, subject: str | None = None) -> Self:
        """A copy for one more caller, since a raised exception collects its caller's traceback."""
        copy = _rebuild(type(self), (f"{subject}: {self}",) if subject else self.args)
        copy.__dict__.update(self.__dict__)
        copy.__cause__ = self.__cause__
        return copy  # type: ignore[return-value]


def _rebuild(cls: type[StatesmanError], args: tuple[object, ...]) -> StatesmanError:
    error = cls.__new__(cls)
    error.args = args
    return error


class DeclarationError(StatesmanError):
    """A state, a policy or a root is declared in a way that cannot work."""


class InvalidValueError(StatesmanError):
    """A value cannot be stored so that it reads back equal. Nothing was written."""


class SchemaError(StatesmanError):
    """A stored record does not decode as the state's type. The record is untouched."""


class ConcurrencyError(StatesmanError):
    """The head is not the one that the write needs. Nothing was written."""

    def __init__(
        self, message: str, expected_revision: int | None = None, actual_revision: int | None = None
    ) -> None:
        super().__init__(message)
        self.expected_revision = expected_revision
        self.actual_revision = actual_revision


class LoaderCycleError(StatesmanError):
    """A loader would wait for its own load, or a derived state would read itself."""


class RetryAfter(StatesmanError):
    """For a loader or an effect to raise: it failed, and its source needs `seconds` of rest."""

    def __init__(self, seconds: Duration) -> None:
        try:
            self.seconds = to_seconds(seconds)
        except TypeError as error:
            raise TypeError(f"RetryAfter: {error}. Convert a header's text first.") from None
        if not 0 <= self.seconds < math.inf:
            raise ValueError(f"RetryAfter takes a finite time of 0 seconds or more, not {seconds}")
        super().__init__(f"the source asked to be left alone for {self.seconds:g} s")


class IdempotencyMismatchError(StatesmanError):
    """An idempotency key came again with another command or value. Nothing was written."""


class HistoryNotRetainedError(StatesmanError):
    """The storage cannot give an exact answer about the past.

    `retained` is the range of positions that it can answer for, or `None` if it keeps no
    history to read.
    """

    def __init__(
        self,
        message: str,
        reason: Literal["outside-window", "unsupported"],
        retained: range | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.retained = retained


class ReadOnlyError(StatesmanError):
    """A follower was asked to write."""


class WriterChangedError(StatesmanError):
    """Another writer has claimed the namespace. Nothing was written."""


class ProviderError(StatesmanError):
    """The storage failed. Nothing was written."""


class CommitUnknownError(StatesmanError):
    """The storage failed during a commit, and cannot say whether the commit happened."""

"""The records of one state that failed to decode, kept so that health can report them."""

from collections.abc import Callable
from typing import NamedTuple

from .._model.records import Address, Record

# How many are kept. One that did not fit is noted when it is next read.
_MOST = 100


class Undecodable(NamedTuple):
    revision: int
    error: str
    since: int


class Undecodables:
    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self.found: dict[Address, Undecodable] = {}

    def note(self, record: Record, error: Exception) -> None:
        known = self.found.get(record.address)
        if known is None and len(self.found) == _MOST:
            del self.found[next(reversed(self.found))]
        if known is None or known.revision < record.revision:
            since = self._now() if known is None else known.since
            self.found[record.address] = Undecodable(record.revision, str(error), since)

    def forget(self, address: Address) -> None:
        self.found.pop(address, None)

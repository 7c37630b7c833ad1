"""Which of one state's loads may start, and which come first when there are too many."""

from __future__ import annotations

import math
from collections import OrderedDict

import trio

from .gathering import Gathering
from .load import Load, Reason

_OVERLOADED_FOR = 1  # seconds after a waiting load was last given up by its callers
_OLDEST_EVERY = 8  # under overload, one start in so many still goes to the oldest


class Admission:
    """Loads start in the order of their arrival, until callers begin to give up waiting.

    From then on the oldest are those whose callers are about to give up too, so that running them
    would answer nobody. The newest then go first, and the source's capacity stays useful.
    """

    def __init__(
        self, most_calling: float, most_admitted: int, gathering: Gathering | None
    ) -> None:
        self._most_calling, self.most_admitted = most_calling, most_admitted
        self.gathering = gathering
        self._calling: set[Load] = set()  # admitted, and their loaders have not ended
        self._admitted = 0
        self._waiting: OrderedDict[Load, None] = OrderedDict()
        self._overloaded_until = -math.inf
        self._starts = 0

    def __contains__(self, load: Load) -> bool:
        return load in self._waiting

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def has_room(self) -> bool:
        return (
            len(self._calling) < self._most_calling
            and self._admitted < self.most_admitted
            and (self.gathering is None or self.gathering.has_room)
        )

    def wait(self, load: Load) -> None:
        self._waiting[load] = None

    def drop(self, load: Load) -> None:
        del self._waiting[load]

    def note_overload(self) -> None:
        self._overloaded_until = trio.current_time() + _OVERLOADED_FOR

    def next(self) -> Load:
        self._starts += 1
        newest = trio.current_time() < self._overloaded_until and self._starts % _OLDEST_EVERY > 0
        return next(reversed(self._waiting) if newest else iter(self._waiting))

    def admit(self, load: Load) -> None:
        """A load that a loader waits for ignores `max_concurrent`, or the two could deadlock."""
        self._waiting.pop(load, None)
        self._admitted += 1
        if load.paused:
            return
        if Reason.LOADER not in load.reasons:
            self._calling.add(load)
        if self.gathering is not None:
            self.gathering.expect(load)

    def loader_ended(self, load: Load) -> None:
        self._calling.discard(load)
        if self.gathering is not None:
            self.gathering.leave(load)

    def ended(self) -> None:
        self._admitted -= 1

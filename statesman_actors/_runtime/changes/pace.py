"""How far behind a watcher may be before it skips."""

import contextlib
import math
from collections.abc import Callable, Iterator

import trio

from ..waiting import checkpoint, checkpoint_if_cancelled

BURST = 16_384
"""How far behind a subscriber that keeps up may be."""

_IN_A_ROW = 1024
_SLOW = 0.25  # seconds that a subscriber may spend on its own work while it is far behind


class Pace:
    """Tells a subscriber that is slow from one that many commits have hit at once.

    It is slow if it stays away for long while it is behind, or if it fell behind before it asked
    for its first commit, which is much like starting later.
    """

    def __init__(self, usual: int, clock: Callable[[], float]) -> None:
        self._usual = usual
        self._clock = clock
        self.allowed = usual  # how far behind it may be
        self._away, self._in_a_row = 0.0, 0
        self._left_at: float | None = None

    def returns(self, behind: int) -> None:
        if behind <= self._usual:
            self.allowed, self._away = BURST, 0
            return
        self._away += math.inf if self._left_at is None else max(0, self._clock() - self._left_at)
        if self._away > _SLOW:
            self.allowed = self._usual

    def leaves(self) -> None:
        self._left_at = self._clock()

    @contextlib.contextmanager
    def crossing(self) -> Iterator[None]:
        """The way from another event loop to Trio, and back, is not the subscriber's own work."""
        if self._left_at is not None:
            self._away, self._left_at = self._away + self._clock() - self._left_at, math.inf
        try:
            yield
        finally:
            if self._left_at is not None:
                self.leaves()

    def hurries(self, behind: int) -> bool:
        """Writers commit many records in one pass of the event loop.

        A subscriber that got only one in each could never keep up with them. So while it is far
        behind it lets other tasks run only now and then.
        """
        return behind > self._usual and self._in_a_row < _IN_A_ROW - 1

    async def checkpoint(self, behind: int) -> None:
        if self.hurries(behind):
            self._in_a_row += 1
            if trio.lowlevel.in_trio_task():
                await checkpoint_if_cancelled()
        else:
            self._in_a_row = 0
            await checkpoint()

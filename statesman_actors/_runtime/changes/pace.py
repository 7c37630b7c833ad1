"""How far behind a watcher may be before it skips."""

import math

import trio

BURST = 16_384
"""How far behind a subscriber that keeps up may be."""

_SLOW = 0.25  # seconds that a subscriber may spend on its own work while it is far behind


class Pace:
    """Tells a subscriber that is slow from one that many commits have hit at once.

    It is slow if it fell behind while it was away, or stays away for long while it is behind.
    """

    def __init__(self, usual: int) -> None:
        self._usual = usual
        self.allowed = usual  # how far behind it may be
        self._away = 0.0
        self._left_at: float | None = None  # if it left with more to read

    def returns(self, behind: int) -> None:
        if behind <= self._usual:
            self.allowed, self._away = BURST, 0
            return
        self._away += math.inf if self._left_at is None else trio.current_time() - self._left_at
        if self._away > _SLOW:
            self.allowed = self._usual

    def leaves(self, *, behind: bool) -> None:
        self._left_at = trio.current_time() if behind else None

"""Taking turns to look for other processes' commits, so that idle roots cause one look in all."""

from collections.abc import Callable

Wake = Callable[[], object]


class Polls:
    """The first of the idle roots polls. The rest are woken by news, or when their turn comes."""

    def __init__(self) -> None:
        self.foreign = 0
        """Where the last commit by anyone else ended, as far as any root has seen."""
        self._idle: dict[Wake, None] = {}

    def join(self, wake: Wake) -> bool:
        """Count a root as idle, if it is not yet, and say whether it is the one to poll."""
        self._idle[wake] = None
        return next(iter(self._idle)) == wake

    def leave(self, wake: Wake) -> None:
        if wake in self._idle:
            polled = self.join(wake)
            del self._idle[wake]
            if polled and self._idle:
                next(iter(self._idle))()

    def saw(self, foreign: int) -> None:
        if foreign > self.foreign:
            self.foreign = foreign
            for wake in self._idle:
                wake()

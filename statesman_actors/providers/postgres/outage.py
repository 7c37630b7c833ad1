"""Remembers that the server is unreachable, so that queued calls do not each wait to find out."""

import math
import threading
from collections.abc import Callable
from time import monotonic

from ..._model.errors import ProviderError
from . import limits
from .errors import Silent, Unreachable

_MEMORY = 1.0  # a call that comes this long after the last failure was not waiting behind it
_PING_EVERY = 0.5


class Outage:
    """Shared by a provider's connections, on any thread.

    Once the server is unreachable, calls that follow closely wait for it for one `GRACE` among
    them, and then fail at once. Meanwhile `ping` looks for the server, on threads of its own.
    """

    def __init__(self, ping: Callable[[], object]) -> None:
        self.last_silence = -math.inf
        """A connection that is older than this may be half-open too."""
        self._ping = ping
        self._changed = threading.Condition()
        self._reason: str | None = None  # set while the server counts as unreachable
        self._forget_at = self._ping_at = -math.inf
        self._grace_ends: float | None = None
        self._threads: list[threading.Thread] = []

    def note(self, error: Silent) -> None:
        with self._changed:
            self.last_silence = now = monotonic()
            if isinstance(error, Unreachable):
                if not self._lasts(now):
                    self._grace_ends = None
                self._reason = str(error)
                self._forget_at = max(self._forget_at, now + _MEMORY)

    def check(self) -> None:
        """Raise if the server was unreachable a moment ago and has not come back."""
        with self._changed:
            while self._lasts(now := monotonic()):
                if self._grace_ends is None:
                    self._grace_ends = now + limits.GRACE
                self._forget_at = max(now, self._grace_ends) + _MEMORY
                if now >= self._ping_at:
                    self._start_ping(now)
                if now >= self._grace_ends:
                    raise ProviderError(self._reason)
                self._changed.wait(min(self._grace_ends, self._ping_at) - now)

    def join(self) -> None:
        """Wait for the pings that are under way."""
        for thread in self._threads:
            thread.join()

    def _lasts(self, now: float) -> bool:
        return self._reason is not None and now < self._forget_at

    def _start_ping(self, now: float) -> None:
        """An earlier one may still wait for an answer that was lost, so it is not waited for."""
        self._ping_at = now + _PING_EVERY
        thread = threading.Thread(target=self._run, name="statesman-actors ping", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _run(self) -> None:
        try:
            self._ping()
        except Unreachable:
            return
        except ProviderError:
            pass  # a prompt refusal, which each call can get for itself
        with self._changed:
            self._reason, self._ping_at = None, -math.inf
            self._changed.notify_all()

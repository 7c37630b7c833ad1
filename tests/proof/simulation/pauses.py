"""What sources have asked of each root with `RetryAfter`, and whether they were left alone."""

from collections import defaultdict

import statesman_actors as sa

from .clocks import true_time
from .history import require


class Pauses:
    """A source is whatever the caller names one. Times are true times."""

    def __init__(self):
        self.asked = defaultdict(list)  # from when, and until when
        self._too_soon = []

    def ask(self, source, seconds):
        self.asked[source].append((true_time(), true_time() + seconds * 1e6))
        return sa.RetryAfter(seconds)

    def note_call(self, source):
        """A call may begin at the very moment of the request, since it was on its way by then."""
        if any(start < true_time() < end - 1 for start, end in self.asked[source]):
            self._too_soon.append((source, true_time()))

    def met(self, source, call):
        return any(start <= call.ended and call.began <= end for start, end in self.asked[source])

    def check(self):
        require(not self._too_soon, "a source was not left alone", *self._too_soon)

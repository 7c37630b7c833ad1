"""The handler and the `on_error` of the consumer that all processes share."""

from collections import Counter

import trio

from ..clocks import true_time

TIMEOUT = 0.02


class Outbox:
    """For one call of `consume`. A change that is skipped counts as delivered.

    With `on_error`, the handler never gets through some changes. So the consumer catches up only
    if its timeout ends the handler, and if it skips when it is told to.
    """

    def __init__(self, work, call):
        self.work, self.call, self.rng = work, call, work.rng
        self._failures = Counter()  # by the change's id
        self._change = self._began = self._raised = None  # of the handler's last call

    @property
    def options(self):
        return {"on_error": self.on_error, "timeout": TIMEOUT} if self.work.plan.on_error else {}

    async def handle(self, change):
        work = self.work
        self._change, self._began, self._raised = change, true_time(), None
        await work.pause(0.003)
        poisoned = work.plan.on_error and change.current.position % 7 == 3
        if poisoned and self.rng.random() < 0.5:
            await trio.sleep_forever()
        if poisoned or (self.rng.random() < 0.03 and not work.database.healthy):
            self._raised = RuntimeError("the handler failed")
            raise self._raised
        self._deliver(change)

    def on_error(self, change, error):
        """Any answer but "skip", and an exception too, means that the change comes again."""
        took = true_time() - self._began
        timed_out = isinstance(error, trio.TooSlowError) and abs(took - TIMEOUT * 1e6) <= 1
        if change is not self._change or not (error is self._raised if self._raised else timed_out):
            self.work.misreported.append((self.call, change, error, took))
        self._failures[change.id] += 1
        if self._failures[change.id] > 1 or self.rng.random() < 0.5:
            self._deliver(change)
            return "skip"
        if self.rng.random() < 0.3:
            raise LookupError("on_error failed")
        return self.rng.choice(["retry", None])

    def _deliver(self, change):
        self.call.seen.append((self.work.tick(), change.current, change.previous))
        self.work.deliveries.append((self.work.tick(), self.call, change))

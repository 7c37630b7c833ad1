"""One partition's loads, in turn. The first is the one that is running, or is about to."""

from __future__ import annotations

from ..._model.heads import Head
from ..._model.writes import Fetched
from ..partition import Partition
from .load import Load, Phase

Delay = Fetched | Exception
"""Why a load that cannot be repeated goes on when any other would have ended.

It is the timeout of a loader that has yet to stop, or the error of a commit that is being retried.
"""


class LoadQueue:
    __slots__ = ("delay", "loads", "repeats")

    def __init__(self) -> None:
        self.loads: list[Load] = []
        self.repeats = 0  # loads in a row that had to run again
        self.delay: Delay | None = None

    @property
    def under_way(self) -> bool:
        """Whether the first load is behind no write, and its result may yet be stored."""
        first = self.loads[0]
        return first.phase is not Phase.ADMITTED and not first.outdated

    def shareable(self, metadata: str | None) -> Load | None:
        for load in self.loads:
            if load.terms is None and not load.outdated and not (metadata and load.lacks_metadata):
                return load
        return None

    def lets_edit_pass(self, *, waited: bool) -> bool:
        """Whether a write that builds on the loaded value may go now.

        One that has waited may, until the next loader starts, so refreshes cannot starve it.
        """
        if not self.under_way:
            return True
        first = self.loads[0]
        if waited and first.phase is Phase.PREPARING:
            first.move_to(Phase.BEHIND_EDIT)
        return waited and first.phase in (Phase.QUEUED, Phase.BEHIND_EDIT)

    def remove(self, load: Load, *, runs_again: bool) -> None:
        self.loads.remove(load)
        self.repeats = self.repeats + 1 if runs_again else 0
        self.delay = None

    def notice(self, head: Head) -> None:
        """If a new head is fresh, those who wait may not need to any more."""
        if not head.values.repeatable:
            self.loads[0].notice(head.record)
        if head.ready:
            for load in self.loads:
                if load.terms is None:
                    load.wake_waiters()

    def report(self, delay: Delay | None) -> None:
        self.delay = delay
        for load in self.loads if delay is not None else ():
            load.wake_waiters()

    def delay_since(self, earlier: Delay | None) -> Delay | None:
        """The delay to tell a waiter of: any timeout, or an error that is not `earlier`."""
        delay = self.delay
        return delay if delay is not earlier or isinstance(delay, Fetched) else None


Queues = dict[Partition, LoadQueue]
"""The queue of each partition that has a load. An empty queue is removed."""

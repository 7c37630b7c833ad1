"""An actor's channel: its messages in order, and the bound on callers' writes.

It is not a `trio.open_memory_channel`, because waking the actor through one costs about an eighth
of the rate of concurrent writes.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable

from ..commits.queue import RequestQueue
from ..waiting import ParkingLot


class Mailbox(RequestQueue):
    """A caller's write takes a place first. The runtime's own messages need none."""

    __slots__ = ("_size", "_waiting_for_place", "pending")

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.pending = 0  # callers' writes that are in here, or on their way to storage
        self._waiting_for_place: ParkingLot | None = None

    @property
    def idle(self) -> bool:
        """Whether its task is asleep with nothing to do."""
        return not (self._task is None or self._paused or self._requests)

    def take_place(self) -> bool:
        if self.pending >= self._size:
            return False
        self.pending += 1
        return True

    async def wait_for_place(self) -> None:
        """Wait for the place of a write that has finished. Newcomers cannot take it first."""
        if self._waiting_for_place is None:
            self._waiting_for_place = ParkingLot()
        await self._waiting_for_place.park()

    def leave_place(self) -> None:
        if self._waiting_for_place:
            self._waiting_for_place.unpark()
        else:
            self.pending -= 1

    def close(self, error: Callable[[], Exception]) -> None:
        super().close(error)
        if self._waiting_for_place:
            self._waiting_for_place.unpark_all()

    def reassign(self, name: str, context: contextvars.Context) -> bool:
        """Give the task another name, if it is idle."""
        if not self.idle:
            return False
        self._rename_task(name, context)
        return True

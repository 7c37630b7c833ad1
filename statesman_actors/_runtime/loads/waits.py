"""One caller's wait for one load, and how long a caller waits for several in a row."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import trio

from ..._model.snapshots import unavailable
from ..partition import Partition
from .load import Load, Phase, Waiter
from .queue import Delay
from .scheduler import LoadScheduler

UNBOUNDED = contextlib.nullcontext()


class Patience:
    """Once something has overtaken a caller's load, the caller waits for `timeout` in all."""

    __slots__ = ("_deadline", "_now", "_partition", "setbacks")

    def __init__(self, partition: Partition, now: Callable[[], int]) -> None:
        self._partition, self._now = partition, now
        self._deadline = trio.current_time() + partition.state.refresh.timeout
        self.setbacks = 0

    def count_setback(self) -> None:
        self.setbacks += 1

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        return self._until_deadline() if self.setbacks else UNBOUNDED

    @contextlib.contextmanager
    def _until_deadline(self) -> Iterator[None]:
        with trio.move_on_at(self._deadline):
            yield
            return
        snapshot = self._partition.observe(self._now(), revalidating=False)
        raise unavailable(snapshot, "kept being changed while it loaded, until the timeout")


class Wait(Waiter):
    """Until it leaves, it is woken when the load ends or is delayed, or a ready head comes."""

    __slots__ = ("_earlier", "_queue", "_scheduler", "load", "seen")

    def __init__(self, scheduler: LoadScheduler, load: Load, cell: str | None = None) -> None:
        Waiter.__init__(self, cell)
        self._scheduler, self.load, self.seen = scheduler, load, load.partition.head.revision
        self._queue = scheduler.queues[load.partition]
        self._earlier = self._queue.delay  # an error counts only if it comes during this wait
        load.add_waiter(self)

    @property
    def delay(self) -> Delay | None:
        return self._queue.delay_since(self._earlier)

    def leave(self, *, gave_up: bool = True) -> None:
        self.load.remove_waiter(self)
        if self.load.phase is Phase.QUEUED:
            self._scheduler.drop_if_unwanted(self.load, gave_up=gave_up)

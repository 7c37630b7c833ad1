"""The call of the application's loader, with its timeout."""

from __future__ import annotations

import contextvars
import inspect
import math
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import trio

from ..._model.errors import RetryAfter
from ..._model.heads import Head
from ..._model.policies import Loaded
from ..._model.snapshots import Snapshot
from ..._model.times import micros
from ..._model.writes import Fetched
from ..clock import steady_clock
from ..partition import Partition
from ..pauses import Pauses
from ..telemetry import Telemetry
from ..waiting import Wakeup, checkpoint, checkpoint_if_cancelled
from .load import Load

_PASSES = 8  # of the event loop: enough for an answer, or a cancellation, to reach a loader's end

current_loads: contextvars.ContextVar[tuple[Load, ...]] = contextvars.ContextVar("current_loads")
"""In a loader's task, the load that it runs for. A batch function runs for several."""

NewContext = Callable[[str, Snapshot[Any], bool], object]
"""Makes a loader's argument from the partition's name, `previous`, and whether readers see that."""


class PartlyFailed(NamedTuple):
    """A loader's result, in which an optional part could not be loaded."""

    result: object
    error: Exception


OnOverdue = Callable[[Load, Fetched], object]


class _Call:
    """One call of a loader. When its time is up it is cancelled, which it may not heed."""

    __slots__ = ("load", "on_overdue", "partition", "scope", "started", "stopped", "timeout")

    def __init__(self, load: Load, started: float, on_overdue: OnOverdue) -> None:
        self.load, self.partition, self.started = load, load.partition, started
        self.on_overdue: OnOverdue | None = on_overdue  # until it has been called, or never will be
        self.scope = trio.CancelScope()
        self.timeout: Fetched | None = None  # the fault, once it has timed out
        self.stopped: trio.Event | None = None  # once it is overdue, the next call waits on this

    @property
    def deadline(self) -> float:
        return self.started + self.partition.state.refresh.timeout


class Fetcher:
    def __init__(
        self, new_context: NewContext, telemetry: Telemetry, now: Callable[[], int]
    ) -> None:
        self._new_context = new_context
        self._telemetry, self._now, self._clock = telemetry, now, steady_clock()
        self._timed: dict[str, OrderedDict[_Call, None]] = defaultdict(OrderedDict)  # by path
        self._calls: dict[Partition, _Call] = {}
        self._watching_until = math.inf
        self._sooner = Wakeup()
        self.pauses = Pauses[str]()  # by path

    async def call(self, load: Load, on_overdue: OnOverdue) -> Fetched | None:
        """Run the loader in this task. Whatever goes wrong in it is a fault and not an exception.

        If it has timed out and does not stop, `on_overdue` gets that fault. This call then goes on
        until the loader stops, and returns `None`. The late value of a load that cannot be repeated
        is returned in any case.
        """
        partition, fetched = load.partition, None
        call, context = _Call(load, self._clock(), on_overdue), self._context(partition)
        timed = self._timed[partition.state.path]
        timed[call] = None
        if len(timed) == 1 and call.deadline < self._watching_until:
            self._sooner.set()
        current_loads.set((load,))
        try:
            with call.scope:
                while (earlier := self._calls.setdefault(partition, call)) is not call:
                    assert earlier.stopped is not None  # it is overdue
                    await earlier.stopped.wait()
                    if left := self.pauses.left(partition.state.path):
                        return Fetched(None, self._now(), error=RetryAfter(left))
                try:
                    fetched = await self._fetch(partition, context)
                finally:
                    del self._calls[partition]
        finally:
            timed.pop(call, None)
            call.on_overdue = None
            if call.stopped is not None:
                call.stopped.set()
        if call.timeout is None and fetched is not None:
            self._telemetry.loaded(partition, self._clock() - call.started, fetched.error)
            return fetched
        if fetched is not None and fetched.encoded is not None and not partition.values.repeatable:
            return fetched
        return call.timeout if call.stopped is None else None

    async def run(self) -> None:
        """Time all loaders. That costs less than a deadline for each."""
        while True:
            deadlines = (next(iter(timed)).deadline for timed in self._timed.values() if timed)
            self._watching_until = min(deadlines, default=math.inf)
            with trio.move_on_at(self._watching_until) as watching:
                await self._sooner.wait()
            if watching.cancelled_caught:
                await self._time_out(self._clock())

    async def _time_out(self, now: float) -> None:
        await _let_others_run()  # a loader whose answer has arrived gets time to return it
        expired = []
        for timed in self._timed.values():
            while timed and next(iter(timed)).deadline <= now:
                expired.append(timed.popitem(last=False)[0])
        for call in expired:
            seconds = call.partition.state.refresh.timeout
            error = trio.TooSlowError(f"the loader timed out: its timeout is {seconds:g} s")
            call.timeout = Fetched(None, self._now(), error=error)
            call.load.mark_timed_out()
            call.scope.cancel()
            self._telemetry.loaded(call.partition, now - call.started, error)
        await _let_others_run()
        for call in expired:
            if call.on_overdue is not None and call.timeout is not None:
                call.stopped = trio.Event()
                call.on_overdue(call.load, call.timeout)

    def _context(self, partition: Partition) -> object:
        head = partition.head.at(self._now())
        if head.cause is not None:  # or each error's traceback would keep the one before alive
            head = Head(partition.values, head.record)
        shown = previous = head.observe(self._now(), last_known=True)
        if not shown.has_value and head.record.value is not None:
            previous = head.stored()  # a loader sees a value that is too old for readers
        return self._new_context(partition.address[2], previous, shown is previous)

    async def _fetch(self, partition: Partition, context: object) -> Fetched:
        loader = partition.state.loader
        assert loader is not None
        try:
            result, lifetime, error = await call_loader(loader, context), None, None
            if isinstance(result, PartlyFailed):
                result, error = result
                self.pauses.note(partition.state.path, error)
            if isinstance(result, Loaded):
                result, lifetime = result.value, micros(result.fresh_for)
            encoded = partition.values.encode(result, partition.address)
            return Fetched(encoded, self._now(), lifetime, error)
        except BaseException as error:
            self.pauses.note(partition.state.path, error)
            await checkpoint_if_cancelled()  # it timed out, or the root is closing
            return Fetched(None, self._now(), error=error)


async def _let_others_run() -> None:
    for _ in range(_PASSES):
        await checkpoint()


async def call_loader(loader: Callable[[Any], Awaitable[Any]], context: object) -> Any:
    pending = loader(context)
    if not inspect.isawaitable(pending):
        raise TypeError("a loader must be an async function")
    return await pending

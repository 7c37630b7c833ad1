"""The call of the application's loader, with its timeout."""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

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
from ..tracing import Span, Tracing
from ..waiting import Wakeup, checkpoint, checkpoint_if_cancelled
from .calling import BatchedLoader, Failure, PartlyFailed, call_batch, call_loader, current_loads
from .load import Load
from .spans import end_span, start_span

_PASSES = 16  # of the event loop: enough for an answer, or a cancellation, to reach a loader's end

NewContext = Callable[[str, Snapshot[Any], bool], object]
"""Makes a loader's argument from the partition's name, `previous`, and whether readers see that."""


OnOverdue = Callable[[Load, Fetched], object]


class _Call:
    """One call of a loader. When its time is up it is cancelled, which it may not heed."""

    __slots__ = (
        "deadline",
        "loads",
        "on_overdue",
        "scope",
        "span",
        "started",
        "stopped",
        "timeout",
    )

    def __init__(
        self,
        loads: tuple[Load, ...],
        scope: trio.CancelScope,
        started: float,
        on_overdue: OnOverdue,
    ) -> None:
        self.loads, self.scope, self.started = loads, scope, started
        self.span: Span | None = None
        self.deadline = started + loads[0].partition.state.refresh.timeout
        self.on_overdue: OnOverdue | None = on_overdue  # until it has been called, or never will be
        self.timeout: Fetched | None = None  # the fault, once it has timed out
        self.stopped: trio.Event | None = None  # once it is overdue, the next call waits on this


class Fetcher:
    def __init__(
        self,
        new_context: NewContext,
        telemetry: Telemetry,
        tracing: Tracing | None,
        now: Callable[[], int],
    ) -> None:
        self._new_context, self._tracing = new_context, tracing
        self._telemetry, self._now, self._clock = telemetry, now, steady_clock()
        self._timed: dict[str, OrderedDict[_Call, None]] = defaultdict(OrderedDict)  # by path
        self._calls: dict[Partition, _Call] = {}
        self._watching_until = math.inf
        self._sooner = Wakeup()
        self.pauses = Pauses[str]()  # by path

    def can_call_together(self, loads: Sequence[Load]) -> bool:
        """Whether one call can serve all these loads: none may outlast the rest, or start later."""
        partition = loads[0].partition
        loader = partition.state.loader
        return (
            isinstance(loader, BatchedLoader)
            and loader.function is not None
            and partition.values.repeatable
            and not any(load.partition in self._calls for load in loads)
        )

    async def call(
        self, loads: tuple[Load, ...], scope: trio.CancelScope, on_overdue: OnOverdue
    ) -> Sequence[Fetched | None]:
        """Run the loader in this task. Whatever goes wrong in it is a fault and not an exception.

        Its timeout cancels `scope`, which the task is in. If the loader does not stop, `on_overdue`
        gets that fault. This call then goes on until it stops, and the results are `None`. The late
        value of a load that cannot be repeated is returned in any case.
        """
        first, found = loads[0].partition, None
        call = _Call(loads, scope, self._clock(), on_overdue)
        contexts = {load.partition.address[2]: self._context(load.partition) for load in loads}
        timed = self._timed[first.state.path]
        timed[call] = None
        if len(timed) == 1 and call.deadline < self._watching_until:
            self._sooner.set()
        current_loads.set(loads)
        if self._tracing is not None:
            call.span = start_span(self._tracing, "load", loads)
        try:
            while (earlier := self._calls.get(first)) is not None:
                assert earlier.stopped is not None  # it is overdue
                await earlier.stopped.wait()
                if left := self.pauses.left(first.state.path):
                    return [Fetched(None, self._now(), error=RetryAfter(left))]
            if call.span is None:
                found = await self._fetch(call, contexts)
            else:
                found = await self._fetch_in(call.span, call, contexts)
        except trio.Cancelled:
            if call.timeout is None:  # the root is closing
                raise
        finally:
            timed.pop(call, None)
            call.on_overdue = None
            if call.stopped is not None:
                call.stopped.set()
            if call.span is not None:
                call.span.end("cancelled")
        if call.timeout is None and found is not None:
            seconds = self._clock() - call.started
            for load, fetched in zip(loads, found, strict=True):
                self._telemetry.loaded(load.partition, seconds, fetched.error)
            return found
        if found is not None and found[0].encoded is not None and not first.values.repeatable:
            return found
        return [call.timeout if call.stopped is None else None] * len(loads)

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
            seconds = call.loads[0].partition.state.refresh.timeout
            error = trio.TooSlowError(f"the loader timed out: its timeout is {seconds:g} s")
            call.timeout = Fetched(None, self._now(), error=error)
            for load in call.loads:
                load.mark_timed_out()
                self._telemetry.loaded(load.partition, now - call.started, error)
            if call.span is not None:  # the loader may never stop
                call.span.end("failed", error)
            call.scope.cancel()
        await _let_others_run()
        for call in expired:
            if call.on_overdue is not None and call.timeout is not None:
                call.stopped = trio.Event()
                for load in call.loads:
                    call.on_overdue(load, call.timeout)

    def _context(self, partition: Partition) -> object:
        head = partition.head.at(self._now())
        if head.cause is not None:  # or each error's traceback would keep the one before alive
            head = Head(partition.values, head.record)
        shown = previous = head.observe(self._now(), last_known=True)
        if not shown.has_value and head.record.value is not None:
            previous = head.stored()  # a loader sees a value that is too old for readers
        return self._new_context(partition.address[2], previous, shown is previous)

    async def _fetch_in(
        self, span: Span, call: _Call, contexts: dict[str, object]
    ) -> list[Fetched]:
        with span.current():
            found = await self._fetch(call, contexts)
        end_span(span, (fetched.error for fetched in found))
        return found

    async def _fetch(self, call: _Call, contexts: dict[str, object]) -> list[Fetched]:
        loads, state = call.loads, call.loads[0].partition.state
        assert state.loader is not None
        for load in loads:
            self._calls[load.partition] = call
        try:
            if len(loads) == 1:
                result = await call_loader(state.loader, *contexts.values())
                return [self._fetched(loads[0].partition, result)]
            assert isinstance(state.loader, BatchedLoader) and state.loader.function is not None
            results = (await call_batch(state.loader.function, contexts)).values()
            return [self._fetched(x.partition, r) for x, r in zip(loads, results, strict=True)]
        except BaseException as error:
            fault = self._fault(state.path, error)
            await checkpoint_if_cancelled()  # it timed out, or the root is closing
            return [fault] * len(loads)
        finally:
            for load in loads:
                del self._calls[load.partition]

    def _fetched(self, partition: Partition, result: object) -> Fetched:
        lifetime = error = None
        if isinstance(result, Failure):
            return self._fault(partition.state.path, result.error)
        if isinstance(result, PartlyFailed):
            result, error = result
            self.pauses.note(partition.state.path, error)
        try:
            if isinstance(result, Loaded):
                result, lifetime = result.value, micros(result.fresh_for)
            encoded = partition.values.encode(result, partition.address)
        except BaseException as refusal:
            return self._fault(partition.state.path, refusal)
        return Fetched(encoded, self._now(), lifetime, error)

    def _fault(self, path: str, error: BaseException) -> Fetched:
        self.pauses.note(path, error)
        return Fetched(None, self._now(), error=error)


async def _let_others_run() -> None:
    for _ in range(_PASSES):
        await checkpoint()

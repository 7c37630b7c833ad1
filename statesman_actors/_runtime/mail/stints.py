"""A task's time at a lane of effects, and the timeouts of the handlers that it calls."""

from __future__ import annotations

import contextvars
from itertools import takewhile

import trio

from ..._ledger.queue import Found
from ..._model.policies import Effect
from ..clock import steady_clock
from ..lifetime import Lifetime
from ..partition import Partition
from ..tracing import Span, Tracing
from ..waiting import switch_context
from ..writes.lease import Holder


class Stint:
    """It runs one effect, or several in a row, all in one cancel scope.

    The scope is cancelled only while a handler runs, so never during a commit.
    """

    def __init__(
        self,
        partition: Partition,
        found: Found,
        holder: Holder | None,
        declared: type,
        calls: Calls,
    ) -> None:
        self.partition, self.found, self.holder = partition, found, holder
        self.declared, self.calls = declared, calls
        self.scope = trio.CancelScope()
        self.timed_out = False
        self.span: Span | None = None  # of its latest attempt, if the root is traced
        self._context = contextvars.copy_context()

    def __enter__(self) -> Stint:
        self.calls.stints.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.calls.stints.remove(self)

    @property
    def may_go_on(self) -> bool:
        """Not while every place is taken, since another lane may be waiting for one."""
        calls = self.calls
        return len(calls.stints) < calls.how.max_concurrent and not self.scope.cancel_called

    def go_on(self, found: Found) -> None:
        self.found, self.span = found, None

    def start_span(self, tracing: Tracing) -> Span:
        self.span = tracing.start_for(self.found.item)
        return self.span

    def time_out(self) -> None:
        self.timed_out = True
        if self.span is not None:  # the handler may never stop
            self.span.end("failed", trio.TooSlowError())
        self.scope.cancel()

    def cancel_handler(self) -> None:
        if self in self.calls.running:
            self.scope.cancel()

    def reset_context(self) -> None:
        """From its next wait on, the task has none of the variables that a handler has set."""
        switch_context(self._context.copy())


class Calls:
    """The running handlers of one class. One task times them, which costs less than deadlines."""

    def __init__(self, how: Effect, lifetime: Lifetime) -> None:
        self.how, self._lifetime, self._clock = how, lifetime, steady_clock()
        self.stints: set[Stint] = set()
        self.running: dict[Stint, float] = {}  # with their deadlines, the earliest first
        self._timing = False

    def cancel(self) -> None:
        for stint in self.running:
            stint.cancel_handler()

    def begin(self, stint: Stint) -> None:
        self.running[stint] = deadline = self._clock() + self.how.timeout
        if not self._timing and not self._lifetime.closed:
            self._timing = True
            self._lifetime.spawn(f"{self._lifetime.name} effect timeouts", self._time, deadline)

    def end(self, stint: Stint) -> None:
        self.running.pop(stint, None)

    async def _time(self, deadline: float | None) -> None:
        while deadline is not None:
            await trio.sleep_until(deadline)
            self._cancel_overdue(self._clock())
            deadline = next(iter(self.running.values()), None)
        self._timing = False

    def _cancel_overdue(self, now: float) -> None:
        for stint, _ in list(takewhile(lambda each: each[1] <= now, self.running.items())):
            del self.running[stint]
            stint.time_out()

"""Taking an admitted load through its steps, with a task only for those that have to wait.

A task that sleeps for each load costs more than the load's own work, mostly in the garbage
collector. So the loads of a batch share one task, and one task waits for all ordinary commits.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import trio

from ..._model.errors import StatesmanError
from ..._model.records import Cell, describe
from ..._model.writes import Fetched
from ..commits.request import Turn
from ..lifetime import Lifetime
from ..tasks import TaskPool, Work
from ..waiting import Wakeup
from .fetch import Fetcher
from .gathering import Gathering
from .load import Load, Outcome, Phase
from .queue import Queues
from .runner import LoadRunner
from .storing import LoadWrite

_ERRORS = StatesmanError, trio.ClosedResourceError


class LoadDriver:
    """For every load that it starts, it calls `loader_ended` and `ended` once each."""

    def __init__(
        self,
        runner: LoadRunner,
        unrepeatable: LoadRunner,
        fetcher: Fetcher,
        lifetime: Lifetime,
        queues: Queues,
        loader_ended: Callable[[Load], object],
        ended: Callable[[Load, Outcome], object],
    ) -> None:
        self._runner, self._unrepeatable, self._fetcher = runner, unrepeatable, fetcher
        self._lifetime, self._queues = lifetime, queues
        self._loader_ended, self._ended = loader_ended, ended
        self._tasks = TaskPool(lifetime)
        self._stopped = False
        self._gathered: dict[Load, None] = {}  # these and the next have no task of their own
        self._storing: dict[LoadWrite, tuple[Load, Fetched]] = {}
        self._done: deque[LoadWrite] = deque()
        self._some_done = Wakeup()
        self._on_done = self._note_done  # bound once, not for each load

    def start(
        self, load: Load, turn: Turn | None, epoch: Cell | None, gathering: Gathering | None
    ) -> None:
        """`epoch` is given if the head has only just been read, together with that cell."""
        prepared = load.is_ordinary and not (load.paused or self._stopped)
        if prepared and gathering is not None and epoch is not None:
            self._gather(load, epoch, gathering)
        else:
            self._in_a_task(load, partial(self._prepare, load, turn, epoch, gathering))

    def start_wave(self, gathering: Gathering, loads: Sequence[Load]) -> None:
        for load in loads:
            del self._gathered[load]
        if len(loads) > 1 and self._fetcher.can_call_together(loads):
            name = f"{self._lifetime.name}:{loads[0].partition.state.path} batch"
            self._tasks.start(name, partial(self._begin, loads, gathering))
        else:
            for load in loads:
                self._in_a_task(load, partial(self._begin, (load,), gathering))

    async def run(self) -> None:
        """End the loads whose commits are over and, at the close, all that have no task."""
        try:
            while True:
                await self._some_done.wait()
                while self._done:
                    await self._conclude_stored(self._done.popleft())
        finally:
            self._stopped = True
            await self._conclude_the_rest()

    def _runner_for(self, load: Load) -> LoadRunner:
        return self._runner if load.partition.values.repeatable else self._unrepeatable

    def _in_a_task(self, load: Load, work: Work) -> None:
        self._tasks.start(f"{describe(load.partition.address)} load", work)

    def _conclude_in_a_task(
        self, load: Load, result: Fetched | Outcome, sent: LoadWrite | None = None
    ) -> None:
        self._in_a_task(load, lambda scope: self._conclude(load, result, sent))

    def _gather(self, load: Load, epoch: Cell, gathering: Gathering) -> None:
        load.stand_by(epoch)
        self._gathered[load] = None
        gathering.add(load)

    async def _prepare(
        self,
        load: Load,
        turn: Turn | None,
        epoch: Cell | None,
        gathering: Gathering | None,
        scope: trio.CancelScope,
    ) -> None:
        queue = self._queues[load.partition]
        found: Cell | Outcome
        try:
            if turn is not None:
                await turn.wait()
            found = await self._runner_for(load).prepare(load, queue, epoch, gathering)
        except _ERRORS as error:
            found = error
        except trio.Cancelled:  # the root is closing
            found = self._lifetime.closed_error()
        if not isinstance(found, Cell):
            await self._give_up(load, found)
        elif gathering is None:
            load.fix_base(found)
            await self._call((load,), scope)
        elif self._stopped:
            await self._give_up(load, self._lifetime.closed_error())
        else:
            self._gather(load, found, gathering)

    async def _begin(
        self, loads: Sequence[Load], gathering: Gathering, scope: trio.CancelScope
    ) -> None:
        """A load that has been affected by something while it waited is prepared again.

        No task runs between this and the loader's call, so its `previous` is the load's base.
        """
        begun = []
        for load in loads:
            if self._runner_for(load).begin(load):
                begun.append(load)
            else:
                gathering.expect_again(load)
                self.start(load, None, None, gathering)
        if begun:
            await self._call(tuple(begun), scope)

    async def _give_up(self, load: Load, outcome: Outcome) -> None:
        self._loader_ended(load)
        await self._conclude(load, outcome)

    async def _call(self, loads: tuple[Load, ...], scope: trio.CancelScope) -> None:
        first = loads[0]
        results: Sequence[Fetched | Exception | None]
        try:
            queue = self._queues[first.partition]
            results = await self._runner_for(first).fetch(loads, queue, scope, self._take_over)
        except trio.Cancelled:  # the root is closing
            if first.overdue:
                raise
            results = [self._lifetime.closed_error()] * len(loads)
        finally:
            for load in loads:
                self._loader_ended(load)
        for load, result in zip(loads, results, strict=True):
            if result is None or (isinstance(result, Fetched) and self._send(load, result)):
                continue
            if len(loads) == 1 and not scope.cancel_called:
                await self._conclude(load, result)
            else:
                self._conclude_in_a_task(load, result)

    def _take_over(self, load: Load, timeout: Fetched) -> None:
        """The loader will not stop, so another task stores its fault and ends the load."""
        load.mark_overdue()
        self._conclude_in_a_task(load, timeout)

    def _send(self, load: Load, fetched: Fetched) -> bool:
        """Start to store it, unless a task would have more to do than wait for that."""
        if self._stopped or self._lifetime.closed or not load.is_ordinary:
            return False
        write = self._runner.send(load, fetched, self._on_done)
        if write is not None:
            self._storing[write] = load, fetched
        return write is not None

    def _note_done(self, write: LoadWrite) -> None:
        self._done.append(write)
        self._some_done.set()

    async def _conclude_stored(self, write: LoadWrite) -> None:
        load, fetched = self._storing.pop(write)
        if write.failed:  # a fault may have to be stored in its place
            self._conclude_in_a_task(load, fetched, write)
        else:
            await self._conclude(load, fetched, write)  # which has nothing to wait for

    async def _conclude_the_rest(self) -> None:
        while self._gathered:
            with contextlib.suppress(trio.Cancelled):
                await self._give_up(self._gathered.popitem()[0], self._lifetime.closed_error())
        while self._storing:
            write, (load, fetched) = self._storing.popitem()
            with contextlib.suppress(trio.Cancelled):
                await self._conclude(load, fetched, write)

    async def _conclude(
        self, load: Load, result: Fetched | Outcome, sent: LoadWrite | None = None
    ) -> None:
        """Store what was fetched, if anything was, and end the load whatever comes of that."""
        runner = self._runner_for(load)
        outcome = None if isinstance(result, Fetched) else result
        try:
            try:
                if isinstance(result, Fetched):
                    outcome = await runner.store(load, self._queues[load.partition], result, sent)
            except _ERRORS as error:
                outcome = error
            finally:
                load.move_to(Phase.RELEASING)
            if load.holder is not None:
                await load.holder.release()
        except trio.Cancelled:
            outcome = outcome or self._lifetime.closed_error()
            raise
        finally:
            runner.ended(load)
            self._ended(load, outcome)

"""One task per active partition. It takes writes, loads and holds from its channel, in order."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING

import trio
from trio.lowlevel import Abort, RaiseCancelT, Task, current_task, reschedule, wait_task_rescheduled

from .._model.records import describe
from .._model.times import jittered
from .flight import Chain
from .request import Request
from .slot import Slot
from .waiting import own_copy

if TYPE_CHECKING:
    from .runtime import Runtime


class Turn(Request):
    """A message that is not chained. It is served once everything before it has landed."""

    def serve(self, actor: Actor) -> None:
        raise NotImplementedError


class Actor(Chain):
    __slots__ = (
        "_inbox",
        "_room",
        "_sender",
        "_sleeper",
        "_unread",
        "held",
        "pending",
        "slot",
        "work",
    )

    def __init__(self, runtime: Runtime, slot: Slot) -> None:
        super().__init__(runtime, (slot,))
        self.slot = slot
        self.work = 0  # reasons not to be evicted
        self.pending = 0  # callers' writes in the mailbox or in flight
        self.held = False  # by a transaction
        # `admit` bounds the mailbox, so that a full one never keeps out the runtime's messages.
        self._sender, self._inbox = trio.open_memory_channel[Request](math.inf)
        self._unread = 0
        self._sleeper: Task | None = None  # its task, while that has nothing to do
        self._room: trio.lowlevel.ParkingLot | None = None

    def send(self, message: Request) -> None:
        self._sender.send_nowait(message)
        self._unread += 1
        if self.flight is None:
            self.wake()

    def wake(self) -> None:
        """The task sleeps by itself, not in `receive`, so that a landing can wake it too."""
        if (task := self._sleeper) is not None:
            self._sleeper = None
            reschedule(task)

    def move_to(self, slot: Slot) -> bool:
        """Give an evicted actor's task to another partition, if it is at rest.

        Past `max_active` every activation evicts, and a new task with its channel would cost
        several times the rest of the call, mostly in the garbage collector.
        """
        task = self._sleeper
        if (
            task is None
            or self.queue
            or self._unread
            or self.slot.state.refresh.every
            or slot.state.refresh.every
        ):
            return False
        task.name, task.context = describe(slot.address), self.runtime.context.copy()
        self.slot, self.slots, self.conflicts, self.limit = slot, (slot,), 0, 0
        return True

    async def admit(self) -> None:
        """Wait for the place of a write that has finished. Newcomers cannot take it first."""
        if self._room is None:
            self._room = trio.lowlevel.ParkingLot()
        try:
            await self._room.park()
            self.runtime.check_open()
        except BaseException:
            self.runtime.directory.leave(self)
            raise

    def vacate(self) -> None:
        if self._room:
            self._room.unpark()
        else:
            self.pending -= 1
        self.runtime.directory.leave(self)

    def chains(self, request: Request) -> bool:
        return not isinstance(request, Turn)

    def backlog(self) -> deque[Request]:
        self._drain()
        return self.queue

    def resume(self) -> None:
        if self.queue or self._unread:
            self.wake()
        elif not self.work:
            self.runtime.directory.rest(self)

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        queue, runtime = self.queue, self.runtime
        try:
            while self.slot.actor is self:
                self._drain()
                if not queue or self.flight is not None or self.held or runtime.closed:
                    if not self.work:
                        runtime.directory.rest(self)
                    if self.slot.actor is self:
                        self._sleeper = current_task()
                        await wait_task_rescheduled(self._abort)
                elif self.slot.checked < 0:
                    await self._hydrate()
                elif isinstance(queue[0], Turn):
                    self._serve_turn()
                else:
                    if self.conflicts > 2:
                        await self.back_off()
                    self.launch()
        finally:
            self._drain()
            self.abandon()
            if self._room is not None:
                self._room.unpark_all()

    @trio.lowlevel.enable_ki_protection
    async def run_and_refresh(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._refresh)
            await self.run()
            nursery.cancel_scope.cancel()

    def _abort(self, _: RaiseCancelT) -> Abort:
        self._sleeper = None
        return Abort.SUCCEEDED

    def _drain(self) -> None:
        while self._unread:
            self._unread -= 1
            self.queue.append(self._inbox.receive_nowait())

    def _serve_turn(self) -> None:
        turn = self.queue.popleft()
        assert isinstance(turn, Turn)
        if not turn.done:
            turn.serve(self)

    async def _hydrate(self) -> None:
        try:
            await self.runtime.checker.check([self.slot])
        except Exception as error:
            while self.queue:
                self.queue.popleft().fail(own_copy(error, describe(self.slot.address)))

    async def _refresh(self) -> None:
        every = self.slot.state.refresh.every
        assert every is not None
        while True:
            await trio.sleep(jittered(every, 0.1))
            if self.slot.actor is self and not self.runtime.directory.evict_if_idle(self):
                self.runtime.loader.in_background(self.slot, periodic=True)

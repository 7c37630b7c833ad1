"""One task per active partition. It takes writes, loads and holds from its channel, in order."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import trio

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
    __slots__ = ("_inbox", "_room", "_sender", "held", "pending", "slot", "work")

    def __init__(self, runtime: Runtime, slot: Slot) -> None:
        super().__init__(runtime, (slot,))
        self.slot = slot
        self.work = 0  # reasons not to be evicted
        self.pending = 0  # callers' writes in the mailbox or in flight
        self.held = False  # by a transaction
        # `admit` bounds the mailbox, so that a full one never keeps out the runtime's messages.
        self._sender, self._inbox = trio.open_memory_channel[Request | None](math.inf)
        self._room: trio.lowlevel.ParkingLot | None = None

    def send(self, message: Request | None) -> None:
        self._sender.send_nowait(message)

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

    def resume(self) -> None:
        if self.queue:
            if self.slot.actor is self:
                self.send(None)
        elif not self.work:
            self.runtime.directory.rest(self)

    def stop(self) -> None:
        self._sender.close()

    async def run(self) -> None:
        try:
            await (self._serve_and_refresh() if self.slot.state.refresh.every else self._serve())
        finally:
            self._drain()
            self.abandon()
            if self._room is not None:
                self._room.unpark_all()

    async def _serve(self) -> None:
        queue, runtime = self.queue, self.runtime
        while True:
            try:
                message = await self._inbox.receive()
            except trio.EndOfChannel:
                return
            if message is not None:
                queue.append(message)
            self._drain()
            while queue and self.flight is None and not self.held and not runtime.closed:
                if self.slot.checked < 0:
                    await self._hydrate()
                elif isinstance(queue[0], Turn):
                    self._serve_turn()
                else:
                    if self.conflicts > 2:
                        await self.back_off()
                    self.launch()
            if not self.work:
                runtime.directory.rest(self)

    def _drain(self) -> None:
        # Asking first is cheaper than the WouldBlock that would end each of these loops.
        for _ in range(self._inbox.statistics().current_buffer_used):
            message = self._inbox.receive_nowait()
            if message is not None:
                self.queue.append(message)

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
        self._drain()

    async def _serve_and_refresh(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._refresh)
            await self._serve()
            nursery.cancel_scope.cancel()

    async def _refresh(self) -> None:
        every = self.slot.state.refresh.every
        assert every is not None
        while True:
            await trio.sleep(jittered(every, 0.1))
            if self.slot.actor is self and not self.runtime.directory.evict_if_idle(self):
                self.runtime.loader.in_background(self.slot, periodic=True)

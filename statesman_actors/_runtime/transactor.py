"""Runs transactions a group at a time: hold their actors, chain them, commit once, let go.

There is one holder in a root, and it never waits for a load, so holds cannot deadlock. A hold
queues in the mailbox like any write, so neither side starves the other.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .actor import Actor, Turn
from .flight import Chain
from .request import Request
from .slot import Slot
from .waiting import Bell, own_copy

if TYPE_CHECKING:
    from .runtime import Runtime

_GROUP = 1024


class Spanning(Request):
    """A request that needs several slots to itself."""

    slots: Sequence[Slot]

    def withdrawn(self) -> None:
        self.slots[0].runtime.transactor.shed()


class _Hold(Turn):
    def __init__(self, slot: Slot) -> None:
        self.actor = slot.runtime.directory.enter(slot)
        self.actor.send(self)

    def serve(self, actor: Actor) -> None:
        actor.held = True
        self.finish()

    def let_go(self) -> None:
        self.actor.held = False
        self.actor.runtime.directory.leave(self.actor)
        self.actor.resume()


class Transactor(Chain):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ())
        self.waiting: deque[Spanning] = deque()
        self._arrived, self._landed = Bell(), Bell()

    def add(self, request: Spanning) -> None:
        self.waiting.append(request)
        self._arrived.ring()

    def backlog(self) -> deque[Any]:
        return self.waiting

    def resume(self) -> None:
        self._landed.ring()

    async def run(self) -> None:
        try:
            while True:
                if not self.waiting:
                    await self._arrived.wait()
                await self._run_group()
        finally:
            self.queue.extend(self.waiting)
            self.abandon()

    async def _run_group(self) -> None:
        group = [self.waiting.popleft() for _ in range(min(len(self.waiting), _GROUP))]
        self.queue.extend(group)
        slots = {slot for request in group if not request.done for slot in request.slots}
        holds = [_Hold(slot) for slot in sorted(slots, key=attrgetter("address"))]
        for hold in holds:
            try:
                await hold.wait()
            except Exception as error:  # it could not be hydrated
                slots.remove(hold.actor.slot)
                for request in group:
                    if not request.done and hold.actor.slot in request.slots:
                        request.fail(own_copy(error))
        self.slots = slots
        while self.queue:
            if self.conflicts > 2:
                await self.back_off()
            self.runtime.check_open()
            self.launch()
            while self.flight is not None:
                await self._landed.wait()
        self.slots = ()
        for hold in holds:
            hold.let_go()

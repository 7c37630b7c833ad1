"""Which partitions are active.

Activation and eviction are synchronous, and only an actor with no work is evicted, so no
message can race an actor's end.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

import trio

from .._model.records import describe
from .actor import Actor
from .slot import Slot
from .waiting import Bell

if TYPE_CHECKING:
    from .runtime import Runtime


class Directory:
    def __init__(self, runtime: Runtime, idle_timeout: float, max_active: int) -> None:
        self._runtime = runtime
        self._idle_timeout, self._max_active = idle_timeout, max_active
        self._clock = trio.lowlevel.current_clock().current_time
        self.active: set[Actor] = set()
        self._idle: OrderedDict[Actor, None] = OrderedDict()  # least recently used first
        self._bell = Bell()

    def enter(self, slot: Slot) -> Actor:
        """The slot's actor, kept alive until a matching `leave`."""
        actor = slot.actor or self._activate(slot)
        if not actor.work:
            self._idle.pop(actor, None)
        actor.work += 1
        return actor

    def leave(self, actor: Actor, *, used: bool = True) -> None:
        actor.work -= 1
        if used:
            actor.slot.used = self._clock()
        if not actor.work:
            self.rest(actor)

    def rest(self, actor: Actor) -> None:
        """An actor has no callers left. It is idle unless a withdrawn flight is still out."""
        if actor.flight is None and actor.slot.actor is actor:
            self._idle[actor] = None
            if len(self.active) > self._max_active:
                self._make_room()
            if not self._bell.rung:
                self._bell.ring()

    def touch(self, slot: Slot) -> None:
        """A read, which needs no mailbox, still counts as use."""
        actor = slot.actor
        if actor is None:
            self.leave(self.enter(slot))
            return
        slot.used = self._clock()
        if actor in self._idle:
            self._idle.move_to_end(actor)

    def evict_if_idle(self, actor: Actor) -> bool:
        idle = actor in self._idle and self._clock() >= actor.slot.used + self._idle_timeout
        if idle:
            self._evict(actor, "idle")
        return idle

    async def run(self) -> None:
        try:
            while True:
                while self._idle:
                    oldest = next(iter(self._idle))
                    if not self.evict_if_idle(oldest):
                        await trio.sleep_until(oldest.slot.used + self._idle_timeout)
                self._bell.rung = False
                await self._bell.wait()
        finally:
            for actor in list(self.active):
                self._evict(actor, "closed")

    def _activate(self, slot: Slot) -> Actor:
        runtime = self._runtime
        runtime.check_open()
        actor = self._make_room(slot)
        if actor is None:
            actor = Actor(runtime, slot)
            run = actor.run_and_refresh if slot.state.refresh.every else actor.run
            runtime.start(run, describe(slot.address))
        slot.actor, slot.used = actor, self._clock()
        self.active.add(actor)
        runtime.telemetry.activated(slot)
        return actor

    def _make_room(self, heir: Slot | None = None) -> Actor | None:
        """Evict down to `max_active`, counting `heir`. Returns an actor that has moved to that."""
        while len(self.active) + (heir is not None) > self._max_active and self._idle:
            actor = next(iter(self._idle))
            if self._evict(actor, "capacity", heir):
                return actor
        return None

    def _evict(self, actor: Actor, reason: str, heir: Slot | None = None) -> bool:
        self._idle.pop(actor, None)
        self.active.remove(actor)
        actor.slot.actor = None
        self._runtime.telemetry.evicted(actor.slot, reason)
        moved = heir is not None and actor.move_to(heir)
        if not moved:
            actor.wake()
        return moved

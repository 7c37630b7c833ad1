"""Which partitions are active, which of them have an actor, and how many may be busy at once.

A partition is active from any use until it is evicted. It gets an actor with its first message,
so a read starts no task. Activation and eviction are synchronous, and only a partition that
nobody has entered is evicted or loses its actor, so no message can race an actor's end.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

import trio

from ..._model.records import describe
from ..clock import steady_clock
from ..commits.request import Request, Turn
from ..lifetime import Lifetime
from ..partition import Partition
from ..telemetry import Telemetry
from ..waiting import Announcer, ParkingLot, Wakeup
from .actor import Actor
from .mailbox import Mailbox

_ACTORS = 256
"""Once there are this many actors, an idle partition gives its own to the next that needs one.

Every task lengthens the garbage collector's full passes, which stop the event loop.
"""

_LEAST_BUSY = 16
"""This many partitions may be written at once, however small `max_active` is."""


class Directory:
    def __init__(
        self,
        new_actor: Callable[[Partition], Actor],
        lifetime: Lifetime,
        telemetry: Telemetry,
        idle_timeout: float,
        max_active: int,
    ) -> None:
        self._new_actor, self._lifetime, self._telemetry = new_actor, lifetime, telemetry
        self._idle_timeout, self.max_active = idle_timeout, max_active
        self.most_busy = max(_LEAST_BUSY, max_active)
        self.activated, self.evicted = Announcer[Partition](), Announcer[Partition]()
        self._clock = steady_clock()
        self._active: OrderedDict[Partition, float] = OrderedDict()  # last use, earliest first
        self._busy: dict[Partition, int] = {}  # how many have entered it
        self._actors: OrderedDict[Partition, Actor] = OrderedDict()
        self._held: set[Partition] = set()  # by a transaction that found no actor there
        self._pins = 0
        self._promised = 0  # places for writers that have been woken, and have yet to take them
        self._waiting_for_room = ParkingLot()
        self._crowded = False  # whether any may be waiting for room
        self._some_idle = Wakeup()

    def __len__(self) -> int:
        return len(self._active)

    def __contains__(self, partition: Partition) -> bool:
        return partition in self._active

    def pending_writes(self) -> int:
        sent = sum(actor.mailbox.pending for actor in list(self._actors.values()))
        return sent + len(self._waiting_for_room)

    def touch(self, partition: Partition) -> None:
        """A read enters nothing, but still counts as use."""
        active = self._active
        if partition in active:
            active[partition] = self._clock()
            active.move_to_end(partition)
        else:
            self._activate(partition)
            if len(active) > self.max_active:
                self._make_room(0)
            self._some_idle.set()

    def enter(self, partition: Partition) -> Mailbox:
        """The partition's mailbox. Its actor stays until a matching `leave`."""
        actor = self._actors.get(partition) or self._staff(partition)
        self._busy[partition] = self._busy.get(partition, 0) + 1
        return actor.mailbox

    def deliver(self, partition: Partition, request: Request) -> None:
        """Send a request to a partition that has been entered. See `Actor.deliver`."""
        # Reducers may run at once, and must not see the sender's context variables.
        self._lifetime.context.copy().run(self._actors[partition].deliver, request)

    def try_enter(self, partition: Partition) -> Mailbox | None:
        """`enter` for a caller's write, unless too many partitions are being written."""
        # While writers wait for room there is none, since they are let in as soon as it comes.
        # Nobody joins a busy partition then, or those that are always busy would starve the rest.
        if self._has_room() or (partition in self._busy and not self._waiting_for_room):
            return self.enter(partition)
        return None

    async def enter_when_there_is_room(self, partition: Partition) -> Mailbox:
        """It waits only for other writes, which wait only for storage, so it cannot deadlock."""
        if (mailbox := self.try_enter(partition)) is not None:
            return mailbox
        self._crowded = True
        await self._waiting_for_room.park()
        self._promised -= 1
        mailbox = self.enter(partition)
        self._admit_writers()
        return mailbox

    def leave(self, partition: Partition, *, used: bool = True) -> None:
        """Without `used`, the visit does not put off the partition's eviction."""
        active, users = self._active, self._busy.pop(partition, 0)
        if used and users:  # there are none once the root has closed
            active[partition] = self._clock()
            active.move_to_end(partition)
        if users > 1:
            self._busy[partition] = users - 1
            return
        if len(active) > self.max_active:
            self._make_room(0)
        if self._crowded:
            self._admit_writers()
        self._some_idle.set()

    def pin(self, partition: Partition) -> None:
        """Keep it active until `unpin`. That needs no actor, and takes no room from writes."""
        self._occupy(partition)
        self._pins += 1
        if self._crowded:
            self._admit_writers()

    def unpin(self, partition: Partition, *, used: bool = True) -> None:
        self._pins -= 1
        self.leave(partition, used=used)

    def turn(
        self, partition: Partition, on_turn: Callable[[], object] | None = None
    ) -> Turn | None:
        """Queue a turn behind a pinned partition's messages. Returns `None` if it has none."""
        if self._busy.get(partition, 0) <= 1:
            return None
        actor = self._actors.get(partition) or self._staff(partition)
        actor.mailbox.send(turn := Turn(on_turn))
        return turn

    def hold(self, partition: Partition) -> Turn | None:
        """Pause its actor until `release`. Returns what to wait for, if anything."""
        self._occupy(partition)
        if (actor := self._actors.get(partition)) is None:
            self._held.add(partition)
            return None
        actor.mailbox.send(turn := Turn(actor.mailbox.pause))
        return turn

    def release(self, partition: Partition, turn: Turn | None) -> None:
        self._held.discard(partition)
        if partition in self._actors and (turn is None or turn.taken):
            self._actors[partition].mailbox.resume()
        self.leave(partition)

    def evict_if_idle(self, partition: Partition) -> bool:
        if partition in self._busy or self._clock() < self._active[partition] + self._idle_timeout:
            return False
        if (actor := self._evict(partition, "idle")) is not None:
            actor.stop()
        return True

    async def run(self) -> None:
        try:
            while True:
                while (due := self._evict_the_idle()) is not None:
                    await trio.sleep_until(due)
                self._some_idle.clear()
                await self._some_idle.wait()
        finally:
            self._busy.clear()
            self._waiting_for_room.unpark_all()
            actors = [self._evict(partition, "closed") for partition in list(self._active)]
            for actor in filter(None, actors):
                actor.stop()

    def _has_room(self) -> bool:
        return len(self._busy) - self._pins + self._promised < self.most_busy

    def _admit_writers(self) -> None:
        while self._waiting_for_room and self._has_room():
            self._promised += 1
            self._waiting_for_room.unpark()
        self._crowded = bool(self._waiting_for_room)

    def _occupy(self, partition: Partition) -> None:
        if partition not in self._active:
            self._make_room(1)
            self._activate(partition)
        self._busy[partition] = self._busy.get(partition, 0) + 1

    def _activate(self, partition: Partition) -> None:
        self._lifetime.check_open()
        self._active[partition] = self._clock()
        self._telemetry.activated(partition)
        self.activated.announce(partition)

    def _staff(self, partition: Partition) -> Actor:
        """Give it an actor: that of a partition which makes room for it, if there is one."""
        self._lifetime.check_open()
        actor = None
        if partition not in self._active:
            actor = self._make_room(1, spare_one=True)
            self._activate(partition)
        if actor is None and len(self._actors) >= _ACTORS:
            oldest = next(iter(self._actors))
            self._actors.move_to_end(oldest)
            actor = None if oldest in self._busy else self._actors.pop(oldest)
        if actor is None or not actor.move_to(partition):
            if actor is not None:
                actor.stop()
            actor = self._new_actor(partition)
            self._lifetime.spawn(describe(partition.address), actor.run)
        if partition in self._held:
            actor.mailbox.pause()
        elif partition.checked < 0:  # asking here saves waking the actor's task to ask
            actor.read_head()
        self._actors[partition] = actor
        return actor

    def _least_recently_used(self) -> Partition | None:
        """The partition that has gone unused longest, among those that are not busy."""
        # A large transaction releases its partitions one by one. Each is then the only idle one
        # and the last in the order, so looking there first saves a walk past all the busy ones.
        if len(self._active) == len(self._busy) + 1:
            newest = next(reversed(self._active))
            if newest not in self._busy:
                return newest
        while len(self._active) > len(self._busy):
            oldest = next(iter(self._active))
            if oldest not in self._busy:
                return oldest
            self._active.move_to_end(oldest)
        return None

    def _make_room(self, places: int, *, spare_one: bool = False) -> Actor | None:
        """Evict until `places` more fit. With `spare_one`, return a freed actor for reuse."""
        while len(self._active) + places > self.max_active:
            if (oldest := self._least_recently_used()) is None:
                break
            if (actor := self._evict(oldest, "capacity")) is not None:
                if spare_one:
                    return actor
                actor.stop()
        return None

    def _evict_the_idle(self) -> float | None:
        """Returns when the next partition will have been idle for long enough."""
        while (oldest := self._least_recently_used()) is not None:
            if not self.evict_if_idle(oldest):
                return self._active[oldest] + self._idle_timeout
        return None

    def _evict(self, partition: Partition, reason: str) -> Actor | None:
        del self._active[partition]
        self._telemetry.evicted(partition, reason)
        self.evicted.announce(partition)
        return self._actors.pop(partition, None)

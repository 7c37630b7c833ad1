"""Which partitions are active, and their actors.

Activation and eviction are synchronous, and only a partition that nobody has entered is evicted,
so no message can race an actor's end.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

import trio

from ..._model.records import describe
from ..clock import steady_clock
from ..lifetime import Lifetime
from ..partition import Partition
from ..telemetry import Telemetry
from ..waiting import Announcer, Wakeup
from .actor import Actor
from .mailbox import Mailbox


class _Activation:
    __slots__ = ("actor", "used_at", "users")

    def __init__(self, actor: Actor, used_at: float) -> None:
        self.actor, self.used_at = actor, used_at
        self.users = 0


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
        self.activated, self.evicted = Announcer[Partition](), Announcer[Partition]()
        self._clock = steady_clock()
        self._active: dict[Partition, _Activation] = {}
        self._idle: OrderedDict[Partition, _Activation] = OrderedDict()  # least recently used first
        self._some_idle = Wakeup()

    def __len__(self) -> int:
        return len(self._active)

    def __contains__(self, partition: Partition) -> bool:
        return partition in self._active

    def pending_writes(self) -> int:
        return sum(activation.actor.mailbox.pending for activation in self._active.values())

    def enter(self, partition: Partition) -> Mailbox:
        """The partition's mailbox. Its actor stays until a matching `leave`."""
        activation = self._active.get(partition) or self._activate(partition)
        if not activation.users:
            self._idle.pop(partition, None)
        activation.users += 1
        return activation.actor.mailbox

    def leave(self, partition: Partition, *, used: bool = True) -> None:
        """Without `used`, the visit does not put off the partition's eviction."""
        activation = self._active.get(partition)
        if activation is None:  # the root has closed
            return
        activation.users -= 1
        if used:
            activation.used_at = self._clock()
        if not activation.users:
            self._idle[partition] = activation
            if len(self._active) > self.max_active:
                self._make_room()
            self._some_idle.set()

    def touch(self, partition: Partition) -> None:
        """A read sends no message, but still counts as use."""
        activation = self._active.get(partition)
        if activation is None:
            self.enter(partition)
            self.leave(partition)
            return
        activation.used_at = self._clock()
        if not activation.users:
            self._idle.move_to_end(partition)

    def evict_if_idle(self, partition: Partition) -> bool:
        activation = self._idle.get(partition)
        if activation is None or self._clock() < activation.used_at + self._idle_timeout:
            return False
        self._evict(partition, "idle").stop()
        return True

    async def run(self) -> None:
        try:
            while True:
                while (due := self._evict_the_idle()) is not None:
                    await trio.sleep_until(due)
                self._some_idle.clear()
                await self._some_idle.wait()
        finally:
            for partition in list(self._active):
                self._evict(partition, "closed").stop()

    def _evict_the_idle(self) -> float | None:
        """Returns when the next partition will have been idle for long enough."""
        while self._idle:
            oldest, activation = next(iter(self._idle.items()))
            if not self.evict_if_idle(oldest):
                return activation.used_at + self._idle_timeout
        return None

    def _activate(self, partition: Partition) -> _Activation:
        self._lifetime.check_open()
        actor = self._make_room(partition)
        if actor is None:
            actor = self._new_actor(partition)
            self._lifetime.spawn(describe(partition.address), actor.run)
        activation = self._active[partition] = _Activation(actor, self._clock())
        self._telemetry.activated(partition)
        self.activated.announce(partition)
        return activation

    def _make_room(self, newcomer: Partition | None = None) -> Actor | None:
        """Evict down to `max_active`, counting `newcomer`. Returns an actor that moved to it."""
        while len(self._active) + (newcomer is not None) > self.max_active and self._idle:
            actor = self._evict(next(iter(self._idle)), "capacity")
            if newcomer is not None and actor.move_to(newcomer):
                return actor
            actor.stop()
        return None

    def _evict(self, partition: Partition, reason: str) -> Actor:
        self._idle.pop(partition, None)
        activation = self._active.pop(partition)
        self._telemetry.evicted(partition, reason)
        self.evicted.announce(partition)
        return activation.actor

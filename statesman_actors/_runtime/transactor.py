"""Runs transactions in groups: hold their actors, chain them, commit once, let go.

Transactions that share a partition form a group, and groups run side by side. A partition is in
one group at a time, and a group never waits for a load, so holds cannot deadlock. A hold queues in
the mailbox like any write, so neither side starves the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from .._model.records import Address
from .actor import Actor, Turn
from .flight import Chain
from .request import Request
from .slot import Slot
from .waiting import Bell

if TYPE_CHECKING:
    from .runtime import Runtime

_GROUP = 1024


class Spanning(Request):
    """A request that needs several slots to itself."""

    slots: Sequence[Slot]

    def needs(self, address: Address) -> bool:
        return any(slot.address == address for slot in self.slots)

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


class Transactor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._arrivals: list[Spanning] = []
        self._deferred: list[Spanning] = []  # behind a group, or behind one another
        self._busy: set[Slot] = set()  # in a group
        self._wanted: set[Slot] = set()  # by the deferred
        self._freed = False  # some slot that the deferred want
        self._withdrawals = 0
        self._bell = Bell()

    @property
    def waiting(self) -> int:
        return len(self._arrivals) + len(self._deferred)

    def add(self, request: Spanning) -> None:
        self._arrivals.append(request)
        self._bell.ring()

    def shed(self) -> None:
        """Count a withdrawal. While storage is stuck, nothing else takes them off the list."""
        self._withdrawals += 1
        if 2 * self._withdrawals > len(self._deferred):
            self._freed = True
            self._bell.ring()

    async def run(self) -> None:
        try:
            while True:
                await self._bell.wait()
                self._start_groups()
        finally:
            for request in (*self._deferred, *self._arrivals):
                request.fail(self._runtime.closed_error())

    def _start_groups(self) -> None:
        requests, self._arrivals = self._arrivals, []
        if self._freed:
            requests, self._deferred = self._deferred + requests, []
            self._wanted, self._freed, self._withdrawals = set(), False, 0
        free, blocked = list[Spanning](), list[Spanning]()
        for request in requests:
            if request.done:
                continue
            if self._busy.isdisjoint(request.slots) and self._wanted.isdisjoint(request.slots):
                free.append(request)
            else:
                blocked.append(request)
                self._wanted.update(request.slots)
        for related in _related(free):
            for request in related[_GROUP:]:
                self._deferred.append(request)
                self._wanted.update(request.slots)
            group = _Group(self._runtime, related[:_GROUP])
            self._busy.update(group.slots)
            self._runtime.spawn(partial(self._run, group), f"{self._runtime.name} transactions")
        self._deferred += blocked

    async def _run(self, group: _Group) -> None:
        slots = group.slots
        await group.run()
        self._busy.difference_update(slots)
        if not self._wanted.isdisjoint(slots):
            self._freed = True
            self._bell.ring()


def _related(requests: list[Spanning]) -> Iterable[list[Spanning]]:
    """The requests in sets that share no slot, each in order of arrival."""
    leaders: dict[Slot, Slot] = {}

    def leader(slot: Slot) -> Slot:
        while (above := leaders.setdefault(slot, slot)) is not slot:
            leaders[slot] = slot = leaders[above]
        return slot

    for request in requests:
        first = leader(request.slots[0])
        for slot in request.slots[1:]:
            leaders[leader(slot)] = first
    groups: dict[Slot, list[Spanning]] = {}
    for request in requests:
        groups.setdefault(leader(request.slots[0]), []).append(request)
    return groups.values()


class _Group(Chain):
    def __init__(self, runtime: Runtime, requests: list[Spanning]) -> None:
        super().__init__(runtime, list({s: None for request in requests for s in request.slots}))
        self.queue.extend(requests)
        self._landed = Bell()

    def resume(self) -> None:
        self._landed.ring()

    def do_without(self, address: Address, error: Exception) -> None:
        super().do_without(address, error)
        self.slots = [slot for slot in self.slots if slot.address != address]

    async def run(self) -> None:
        try:
            holds = [_Hold(slot) for slot in self.slots]
            for hold in holds:
                try:
                    await hold.wait()
                except Exception as error:  # it could not be hydrated
                    self.do_without(hold.actor.slot.address, error)
            while self.queue:
                if self.conflicts > 2:
                    await self.back_off()
                self.runtime.check_open()
                self.launch()
                while self.flight is not None:
                    await self._landed.wait()
            for hold in holds:
                hold.let_go()
        finally:
            self.abandon()

"""Whose turn it is to load: one load at a time per partition, and when one has to run again."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import trio

from .._model.errors import StatesmanError
from .._model.records import describe
from .._model.writes import Fetched
from .load import Load
from .slot import Slot
from .unrepeatable import UnrepeatableLoad, outwait_foreign_load
from .waiting import Shared

if TYPE_CHECKING:
    from .runtime import Runtime


class Loads:
    """A partition's loads, in turn. The first is the one in the mailbox or running."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.turns: deque[Load] = deque()
        self.setbacks = 0  # loads in a row that had to run again
        self.actor = slot.runtime.directory.enter(slot)
        self.overdue: Fetched | None = None  # the timeout of a loader that has yet to stop
        self.unstored_because: Exception | None = None  # the last error of a retried commit

    def report(self, trouble: Fetched | Exception | None) -> None:
        """Tell all who wait why the first load, which cannot be repeated, does not end."""
        self.overdue = trouble if isinstance(trouble, Fetched) else None
        if isinstance(trouble, Exception):
            self.unstored_because = trouble
        if trouble is not None:
            for load in self.turns:
                load.changed.unpark_all()

    @property
    def under_way(self) -> bool:
        """A load has its turn, and its result may yet be stored."""
        return self.turns[0].served and not self.turns[0].outdated

    def lets_pass(self, *, waited: bool) -> bool:
        """Whether a write that builds on the loaded value may go now.

        One that has waited may, until the next loader starts, so refreshes cannot starve it.
        """
        load = self.turns[0]
        if self.under_way:
            if not waited or load.base is not None:
                return False
            load.passed = True
        return True

    def shared(self) -> Load:
        for load in self.turns:
            if load.private is None and not load.outdated:
                return load
        return self.add()

    def add(self) -> Load:
        load = (Load if self.slot.kind.repeatable else UnrepeatableLoad)(self)
        self.turns.append(load)
        if len(self.turns) == 1:
            self.actor.send(load)
        return load

    def notice(self) -> None:
        """A new head: if it is fresh, those who wait may not need to any more."""
        if self.slot.head.ready:
            for load in self.turns:
                if load.private is None and load.changed:
                    load.changed.unpark_all()

    def ended(self, load: Load) -> None:
        slot, runtime = self.slot, self.slot.runtime
        if not self.turns:  # closing has taken it out
            return
        self.turns.remove(load)
        if load.unstored is not None:
            again = load.insistent or (load.waiters > 0 and load.private is None)
        else:  # a watcher would not ask again
            again = load.insistent and slot.audience is not None and load.hit_storage_trouble
        self.setbacks = self.setbacks + 1 if again else 0
        if runtime.closed:
            rest, self.turns = self.turns, deque()
            for waiting in rest:
                waiting.fail(runtime.closed_error())
        if self.turns:
            self.actor.send(self.turns[0])
        if again and not runtime.closed:
            self.shared().insistent |= load.insistent
        if not self.turns:
            slot.loads = None
            runtime.loader.forget(self)
            runtime.directory.leave(self.actor, used=not load.periodic)


class Loader:
    """The loads of a root."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.busy: set[Loads] = set()
        self._quiet = trio.lowlevel.ParkingLot()
        self.closing = False
        self._unrepeatable: set[Load] = set()
        self._finished = trio.lowlevel.ParkingLot()
        self._foreign: dict[Slot, Shared[None]] = {}

    async def outwait_foreign(self, slot: Slot) -> None:
        """Callers share one task, since each may leave before a dead holder's lease runs out."""
        self._runtime.check_open()
        if slot not in self._foreign:
            self._foreign[slot] = Shared()
            self._runtime.spawn(partial(self._outwait, slot), f"{describe(slot.address)} lease")
        await self._foreign[slot].wait()

    async def _outwait(self, slot: Slot) -> None:
        answer = self._foreign[slot]
        try:
            await outwait_foreign_load(slot)
            answer.resolve(None)
        except StatesmanError as error:
            answer.fail(error)
        finally:
            del self._foreign[slot]
            answer.fail(self._runtime.closed_error())

    @contextlib.contextmanager
    def delaying_close(self, load: Load) -> Iterator[None]:
        self._unrepeatable.add(load)
        try:
            yield
        finally:
            self._unrepeatable.remove(load)
            self._finished.unpark_all()

    async def finish_unrepeatable(self) -> None:
        """Before closing: begin no more of those loads, and give the others their timeout."""
        self.closing = True
        if self._unrepeatable and not self._runtime.closed:
            longest = max(load.slot.state.refresh.timeout for load in self._unrepeatable)
            with trio.move_on_after(longest, shield=True):
                while self._unrepeatable:
                    await self._finished.park()

    async def until_quiet(self) -> None:
        while self.busy:
            await self._quiet.park()

    def forget(self, loads: Loads) -> None:
        self.busy.remove(loads)
        if not self.busy:
            self._quiet.unpark_all()

    def loads(self, slot: Slot) -> Loads:
        self._runtime.check_open()
        if slot.loads is None:
            slot.loads = Loads(slot)
            self.busy.add(slot.loads)
        return slot.loads

    def in_background(self, slot: Slot, *, insistent: bool = False, periodic: bool = False) -> None:
        if slot.can_load and not self._runtime.closed:
            load = self.loads(slot).shared()
            load.insistent |= insistent
            if periodic and load.first is None:
                load.forced = load.periodic = True

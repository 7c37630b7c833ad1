"""Noticing work that no commit of this root announces: other processes', and delayed messages.

A root polls while it runs effects, is in use, or the queue is not empty. Otherwise it looks seldom,
for what a process that has gone may have left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import trio

from ..._ledger import queue
from ..._ledger.queue import Item
from ..._model.errors import StatesmanError
from ..._model.times import FOREVER, micros
from ...providers.brief import brief
from ...providers.mock_clock import is_mock_clock
from ..clock import longest_sleep, steady_clock
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import Announcer, Wakeup
from .lanes import Lanes

_POLL = 0.5  # seconds
_IDLE_POLL = 5


class Lookout:
    def __init__(
        self, lanes: Sequence[Lanes], storage: Storage, lifetime: Lifetime, now: Callable[[], int]
    ) -> None:
        self._lanes, self._storage, self._root, self._now = lanes, storage, lifetime.name, now
        self._clock, self._alone = steady_clock(), storage.alone
        self._runs_effects = any(each.kind == "effect" for each in lanes)
        self._has_work = storage.ledger.registered[self._root].has_queue
        self._due = 0 if self._has_work else FOREVER  # when a delayed message is, or sooner
        self._looked_at = self._clock()
        self._in_use = False
        # Under a mock clock, a test that skips a month would wait for half a million looks.
        self._idle_poll = math.inf if is_mock_clock() else _IDLE_POLL
        self._sooner, self._looking = Wakeup(), trio.Lock()
        self.released = Announcer[Item]()

    @property
    def due(self) -> bool:
        return self._due <= self._now()

    def expect(self, time: int) -> None:
        """Look no later than this, and then at everything."""
        if time < self._due:
            self._due = time
            self._sooner.set()

    def notice_use(self, _: object = None) -> None:
        if not self._in_use and self._clock() >= self._looked_at + _POLL:
            self._in_use = True
            self._sooner.set()

    async def run(self) -> None:
        patient = False  # whoever sent what it finds on opening may be gone
        while True:
            while (left := self._seconds_left()) > 0:
                with trio.move_on_after(left):
                    await self._sooner.wait()
            await self.look(patient=patient and not self._alone)
            patient = True

    async def look(self, *, patient: bool) -> None:
        """Start a sweep wherever something waits, and release the delayed messages that are due."""
        async with self._looking:
            if self._alone and not (self.due or self._has_work):
                return
            self._due, self._in_use, self._looked_at = FOREVER, False, self._clock()
            try:
                await self._look(patient)
            except StatesmanError:
                self.expect(self._now() + micros(_POLL))
            except trio.Cancelled:  # another task was looking, so `run` must do it again
                self.expect(0)
                raise

    def _seconds_left(self) -> float:
        if self._in_use:
            return 0
        pause = _POLL if self._runs_effects or self._has_work else self._idle_poll
        left = math.inf if self._alone else self._looked_at + pause - self._clock()
        if self._due < FOREVER:
            left = min(left, (self._due - self._now()) / 1e6, longest_sleep())
        return left

    async def _look(self, patient: bool) -> None:
        root, storage = self._root, self._storage
        delayed = queue.delayed_prefix(root)
        prefixes = [delayed, queue.stuck_prefix(root), *(lanes.prefix for lanes in self._lanes)]
        ranges = [queue.starting_with(prefix) for prefix in prefixes]
        found = await storage.read_at_tip(brief(lambda tx, _: tx.between(ranges, 1)))
        first = {queue.prefix_of(cell): cell for cell in found}
        self._has_work = bool(first)
        if not storage.ledger.writable:
            return
        for lanes in self._lanes:
            if lanes.prefix in first:
                lanes.sweep_at(0, patient=patient and lanes.kind == "message")
        if delayed not in first:
            return
        due = queue.due_at(first[delayed])
        if due <= self._now():
            for item in await storage.write(lambda draft: queue.release(draft.tx, root, draft.now)):
                self.released.announce(item)
        self.expect(due)  # after a release, that is at once

"""Going through all lanes of a state, for work that this root has not been told of."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable

import trio

from ..._ledger import queue
from ..._ledger.queue import Item
from ..._model.errors import StatesmanError
from ..._model.records import Cell
from ..._model.times import micros
from ...providers.brief import brief
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import ParkingLot, Wakeup
from .rests import MAX_BACKOFF

_PAGE = 256  # cells
_RETRY = 0.5  # seconds after a read that failed
_HEAD_START = 0.5  # seconds for which a patient sweep leaves a message to its sender's process
_REST = 4  # times as long as a page with no work took, so that sweeps take a fifth at most


class Sweep:
    """`ready_at` says when a lane has work, if ever. `feed` gets those that have it now."""

    def __init__(
        self,
        name: str,
        prefix: str,
        ready_at: Callable[[str, Item | None], int | None],
        feed: Callable[[list[str]], Awaitable[None]],
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._name, self._prefix, self._ready_at, self._feed = name, prefix, ready_at, feed
        self._storage, self._lifetime, self._now = storage, lifetime, now
        self._next = math.inf  # on Trio's clock, which is never set back
        self._not_before = -math.inf
        self._patient = True
        self._passing = self._started = False
        self._sooner, self._passed = Wakeup(), ParkingLot()

    @property
    def due(self) -> bool:
        return self._passing or self._start <= trio.current_time()

    @property
    def _start(self) -> float:
        return max(self._next, self._not_before)

    def put_off(self, seconds: float) -> None:
        """Hold back the next pass for so much longer, whoever expects it."""
        now = trio.current_time()
        self._not_before = min(max(self._not_before, now) + seconds, now + MAX_BACKOFF)
        if not self._passing:  # it is no longer due
            self._passed.unpark_all()

    def expect(self, time: int, *, patient: bool = False) -> None:
        """Begin a pass no later than `time`, unless it is put off."""
        self._patient &= patient
        start = trio.current_time() + max(0, time - self._now()) / 1e6
        if start < self._next:
            self._next = start
            self._sooner.set()
        if not self._started and not self._lifetime.closed:
            self._started = True
            self._lifetime.spawn(f"{self._name} sweep", self._run)

    async def until_done(self) -> None:
        while self.due:
            self._lifetime.check_open()
            await self._passed.park()

    async def _run(self) -> None:
        try:
            while True:
                while not self.due:
                    with trio.move_on_at(self._start):
                        await self._sooner.wait()
                patient, self._patient = self._patient, True
                self._passing, self._next = True, math.inf
                try:
                    await self._pass(patient)
                except StatesmanError:
                    self.expect(self._now() + micros(_RETRY))
                self._passing = False
                self._passed.unpark_all()
        finally:
            self._passed.unpark_all()

    async def _pass(self, patient: bool) -> None:
        after, more = "", True
        while more:
            started = trio.current_time()
            first, more = await self._page(after)
            after = next(reversed(first), "")
            if lanes := self._ready(first, patient):
                await self._feed(lanes)
            elif more:
                await trio.sleep(_REST * min(trio.current_time() - started, 1))

    async def _page(self, after: str) -> tuple[dict[str, Cell], bool]:
        read = brief(lambda tx, _: queue.first_of_lanes(tx, self._prefix, after, _PAGE))
        return await self._storage.read_at_tip(read)

    def _ready(self, first: dict[str, Cell], patient: bool) -> list[str]:
        now, lanes, later = self._now(), [], []
        for lane, cell in first.items():
            item = queue.if_sound(cell)
            if patient and item is not None and 0 <= now - item.time < micros(_HEAD_START):
                continue
            if (ready_at := self._ready_at(lane, item)) is None:
                continue
            if ready_at <= now:
                lanes.append(lane)
            else:
                later.append(ready_at)
        if later:
            self.expect(min(later))
        return lanes

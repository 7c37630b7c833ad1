"""Holding the loads of a batched state back for a moment, so that their loaders start together.

Loads that start together are a wave. A wave takes one place under `max_concurrent`. A load waits
here before its base is fixed and before its timeout begins.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

import trio

from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..waiting import Wakeup, checkpoint
from .load import Load, Reason

_LINGER = 0.1  # seconds for which a wave waits, at most, for loads that are on their way
_PASSES = 3  # of the event loop: enough for a reader to get from its head check to its load


class Gathering:
    """`more_to_start` says whether loads are about to be admitted. `on_wave` starts a wave."""

    def __init__(
        self,
        path: str,
        size: int,
        places: float,
        more_to_start: Callable[[], bool],
        on_wave: Callable[[Gathering, list[Load]], object],
        checker: HeadChecker,
        lifetime: Lifetime,
    ) -> None:
        self._path, self._size, self._free = path, size, places
        self._more_to_start, self._checker, self._lifetime = more_to_start, checker, lifetime
        self._on_wave = on_wave
        self._preparing: set[Load] = set()  # admitted, and in no wave yet
        self._coming: set[Load] = set()  # those of them that are worth waiting for
        self._awaited: set[Load] = set()  # those of them that the next wave does wait for
        self._ready: dict[Load, None] = {}
        self._waves: dict[Load, set[Load]] = {}  # only those that have a place
        self._changed, self._running = Wakeup(), False

    @property
    def has_room(self) -> bool:
        """Whether the free places can take one more load."""
        return len(self._preparing) < self._free * self._size

    def expect(self, load: Load) -> None:
        self._preparing.add(load)
        self._coming.add(load)

    def expect_again(self, load: Load) -> None:
        """Take a load out of its wave, to be prepared again and join a later one."""
        self.leave(load)
        self.expect(load)

    def go_without(self, load: Load) -> None:
        """No wave is to wait for this load."""
        self._coming.discard(load)
        if load in self._awaited:
            self._awaited.remove(load)
            if not self._awaited:
                self._changed.set()

    def add(self, load: Load) -> None:
        """The load is ready to call its loader."""
        self.go_without(load)
        self._preparing.add(load)
        self._ready[load] = None
        if len(self._ready) == 1 or len(self._ready) >= self._size or _is_urgent(load):
            self._changed.set()
        if not self._running and not self._lifetime.closed:
            self._running = True
            self._lifetime.spawn(f"{self._lifetime.name}:{self._path} gathering", self._run)

    def leave(self, load: Load) -> None:
        """Its loader has ended, or will not be called."""
        self.go_without(load)
        self._preparing.discard(load)
        self._ready.pop(load, None)
        if (wave := self._waves.pop(load, None)) is not None:
            wave.remove(load)
            if not wave:
                self._free += 1
                self._changed.set()

    def look_again(self) -> None:
        """A load may have stopped needing a place."""
        self._changed.set()

    def dismiss(self) -> None:
        """The source has asked for a pause, so those who wait need no place any more."""
        loads = list(self._ready)
        for load in loads:
            load.mark_paused()
        self._start(loads)
        self._changed.set()

    async def _run(self) -> None:
        while True:
            self._start_full_waves()
            if not (wave := self._next_wave()):
                await self._changed.wait()
                continue
            with trio.move_on_after(_LINGER) as lingering:
                await self._wait_for_others(wave[0])
            if lingering.cancelled_caught:
                self._coming -= self._awaited
            self._start_full_waves()
            if wave[0] in self._ready:  # otherwise those who are left get a wait of their own
                self._start_wave(self._next_wave())

    async def _wait_for_others(self, first: Load) -> None:
        """Wait for the reads and loads that are under way now, but not for later ones."""
        earlier = self._checker.last_check_of(self._path)  # it may end just as the readers have run
        await self._let_readers_run()
        later = self._checker.last_check_of(self._path)
        if (answered := earlier if later is None else later) is not None:
            self._start_full_waves()
            await answered.wait()
            await self._let_readers_run()
        while first in self._ready and self._more_to_start():
            self._start_full_waves()
            await checkpoint()
        self._awaited = set(self._coming)
        while True:
            self._start_full_waves()
            if not self._awaited or first not in self._ready:
                return
            await self._changed.wait()

    async def _let_readers_run(self) -> None:
        for _ in range(_PASSES):
            await checkpoint()

    def _next_wave(self) -> list[Load]:
        loads = iter(self._ready) if self._free > 0 else filter(_is_urgent, self._ready)
        return list(islice(loads, self._size))

    def _start_full_waves(self) -> None:
        while len(self._ready) >= self._size and len(wave := self._next_wave()) == self._size:
            self._start_wave(wave)

    def _start_wave(self, loads: list[Load]) -> None:
        if not all(map(_is_urgent, loads)):
            self._free -= 1
            wave = set(loads)
            self._waves.update(dict.fromkeys(loads, wave))
        self._start(loads)

    def _start(self, loads: list[Load]) -> None:
        for load in loads:
            self._preparing.remove(load)
            del self._ready[load]
        self._on_wave(self, loads)


def _is_urgent(load: Load) -> bool:
    """A load that a loader waits for needs no place, or the two could deadlock."""
    return Reason.LOADER in load.reasons

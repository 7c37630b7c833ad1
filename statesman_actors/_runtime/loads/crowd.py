"""Reading many partitions that need loads, with no task for each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import trio

from ..._ledger import claims
from ..._model.policies import Read
from ..._model.records import Cell
from ..._model.snapshots import Snapshot
from ..heads import HeadChecker
from ..partition import Partition
from ..waiting import WIDTH, Wakeup, open_plain_nursery, protected
from .load import Load
from .scheduler import LoadScheduler
from .waiters import Waiters
from .waits import Patience, Wait

_GROUP = 128  # partitions whose heads are read together, just before their loads start


class _Member(Wait):
    __slots__ = ("_on_wake", "patience")

    def __init__(
        self,
        patience: Patience,
        on_wake: Callable[[_Member], object],
        scheduler: LoadScheduler,
        load: Load,
    ) -> None:
        Wait.__init__(self, scheduler, load)
        self.patience, self._on_wake = patience, on_wake

    def wake(self) -> None:
        self._on_wake(self)


class Crowd:
    """One call's reads. A read whose first load does not answer it goes on in a task."""

    def __init__(
        self, waiters: Waiters, checker: HeadChecker, mode: Read, last_known: bool
    ) -> None:
        self._waiters, self._checker = waiters, checker
        self._mode, self._last_known = mode, last_known
        self._found: dict[str, Snapshot[Any]] = {}
        self._waiting: dict[_Member, None] = {}
        self._woken: deque[_Member] = deque()
        self._errors: list[Exception] = []  # of its tasks
        self._changed = Wakeup()
        self._on_wake = self._note_woken  # bound once, not for each read

    @protected
    async def read(self, left: deque[Partition], epoch: Cell | None) -> dict[str, Snapshot[Any]]:
        """Takes partitions of one state out of `left`, so that none is kept alive once it is read.

        `epoch` is given if it was read with their heads just now. Only the first loads start right
        after that. For later ones it looks at storage again, since a partition may have been
        loaded elsewhere, or invalidated, in the meantime.
        """
        count = len(left)
        async with open_plain_nursery() as nursery:
            try:
                while len(self._found) < count:
                    if left and count - len(left) - len(self._found) < WIDTH:
                        group = [left.popleft() for _ in range(min(len(left), _GROUP))]
                        self._begin(group, epoch or await self._check(group))
                        epoch = None
                    else:
                        await self._changed.wait()
                    self._answer_the_woken(nursery)
            finally:
                for member in self._waiting:
                    member.leave()
        return self._found

    async def _check(self, group: Sequence[Partition]) -> Cell:
        key = claims.epoch_key(*group[0].address[:2])
        return (await self._checker.check(group, keys=[key])).cells.get(key) or Cell(key, None)

    def _begin(self, group: Sequence[Partition], epoch: Cell) -> None:
        waiters = self._waiters
        for partition in group:
            if (snapshot := waiters.serve(partition, self._mode, self._last_known)) is not None:
                self._found[partition.address[2]] = snapshot
                continue
            load = waiters.scheduler.shared(partition, None, epoch)
            member = _Member(waiters.patience(partition), self._on_wake, waiters.scheduler, load)
            self._waiting[member] = None
            if member.delay is not None:
                member.wake()

    def _note_woken(self, member: _Member) -> None:
        self._woken.append(member)
        self._changed.set()

    def _answer_the_woken(self, nursery: trio.Nursery) -> None:
        if self._errors:
            raise self._errors[0]
        waiters, mode = self._waiters, self._mode
        while self._woken:
            member = self._woken.popleft()
            if member not in self._waiting or not waiters.is_over(member):
                continue
            del self._waiting[member]
            member.leave(gave_up=False)
            partition, patience = member.load.partition, member.patience
            snapshot = waiters.answer_after(member, patience, mode, self._last_known)
            if snapshot is None:
                nursery.start_soon(self._read_on, partition, patience)
            else:
                self._found[partition.address[2]] = snapshot

    async def _read_on(self, partition: Partition, patience: Patience) -> None:
        try:
            read = self._waiters.read_on(partition, patience, self._mode, self._last_known)
            self._found[partition.address[2]] = await read
        except Exception as error:
            self._errors.append(error)
        self._changed.set()

"""Head checks: one look at storage for all who are waiting, never one that is already under way.

The tip says where the last commit by anyone else ended. A partition that has been checked since
then is current, so most checks read nothing but the tip.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import trio

from .._ledger import claims
from .._model.checks import MAX_NUMBER
from .._model.heads import Head
from .._model.records import Address, Cell, Record, Tip, absent, describe
from ..providers.brief import brief
from ..providers.protocol import Damaged, Provider, Reader, sound_heads
from .lifetime import Lifetime
from .partition import Partition
from .storage import Storage
from .telemetry import Telemetry
from .waiting import Announcer, Shared, Wakeup, checkpoint, own_copy

_LEAST_ROUND = 128  # partitions
_ANSWER_SECONDS = 10e-6  # about what the event loop spends on a read of a cold partition


class HeadCheck(NamedTuple):
    """What one snapshot of storage showed."""

    position: int
    foreign: int  # where the last commit by anyone else ended
    heads: dict[Partition, Head]  # of this very snapshot, for those who asked for `exact` ones
    cells: dict[str, Cell]
    damaged: dict[Address, Damaged]  # the heads that cannot be read
    epochs: dict[str, Cell]  # by path, of the states with loaders whose heads it read


OnChecked = Callable[[Exception | None], object]


class _Round(Shared[HeadCheck]):
    """All that has been asked for since the last read began."""

    def __init__(self) -> None:
        super().__init__()
        self.partitions: dict[Partition, None] = {}
        self.exact: set[Partition] = set()
        self.keys: set[str] = set()
        self.listeners: list[tuple[Partition, OnChecked]] = []

    def error_for(self, partition: Partition) -> Exception | None:
        if self.value is None:
            return self.error
        return self.value.damaged.get(partition.address) if self.value.damaged else None

    def tell_listeners(self) -> None:
        for partition, listener in self.listeners:
            listener(self.error_for(partition))


class HeadChecker:
    def __init__(self, storage: Storage, lifetime: Lifetime, telemetry: Telemetry) -> None:
        self._storage, self._ledger = storage, storage.ledger
        self._lifetime, self._telemetry = lifetime, telemetry
        self.position_seen = Announcer[int]()
        self.looked = Announcer[None]()
        """Someone has asked what storage holds, so the root is in use."""
        self._rounds: deque[_Round] = deque()
        self._reading: _Round | None = None
        self._round_size = _LEAST_ROUND
        self._wanted = Wakeup()
        self.can_peek = type(storage.provider).peek is not Provider.peek
        self.peeks = 0
        self._foreign = self._position = 0  # as of the last peek

    async def make_current(self, partition: Partition) -> None:
        """Make the partition's head reflect every commit acknowledged before this call."""
        if self.can_peek and partition.checked >= 0:
            peeks = self.peeks
            await checkpoint()
            if self.is_current(partition, peeks):
                return
        await self.check_one(partition)

    def is_current(self, partition: Partition, peeks: int) -> bool:
        """Whether a peek shows that. `peeks` is their count when the caller began.

        So one peek serves all readers in a pass of the loop.
        """
        if peeks == self.peeks:
            self._peek()
        # Storage may show a commit of this root's whose answer has not come back yet.
        return partition.checked >= self._foreign and not (
            partition.committing and self._position > self._ledger.position
        )

    async def make_all_current(self, partitions: Collection[Partition]) -> bool:
        """`make_current` for several, each by itself. Returns whether all heads could be read."""
        if self.can_peek:
            peeks = self.peeks
            await checkpoint()
            if peeks == self.peeks:
                self._peek()  # which also notices a closed root, if there are no partitions
            if self._are_current(partitions, peeks):
                return True
        damaged = (await self.check_sound(partitions)).damaged
        return not (damaged and any(partition.address in damaged for partition in partitions))

    async def at_one_position(
        self, partitions: Collection[Partition]
    ) -> tuple[int, dict[Partition, Head], dict[Address, Damaged]]:
        """The end of the log, the partitions' heads just there, and which of them are damaged."""
        if self.can_peek:
            await checkpoint()
            peeks = self.peeks
            if self._peek() and self._are_current(partitions, peeks):
                return self._position, {partition: partition.head for partition in partitions}, {}
        found = await self.check_sound(partitions, exact=True)
        return found.position, found.heads, found.damaged

    async def end_of_log(self) -> tuple[int, int]:
        """The namespace's position, and where the last commit by anyone else ended."""
        if self.can_peek:
            await checkpoint()
            if self._peek():
                return self._position, self._foreign
        return (await self.check(()))[:2]

    async def check_one(self, partition: Partition, keys: Sequence[str] = ()) -> HeadCheck:
        """`check`, with errors that name the partition."""
        round_ = self._open_round()
        round_.partitions[partition] = None
        if keys:
            round_.keys.update(keys)
        await round_.done.wait()
        if (error := round_.error_for(partition)) is not None:
            raise own_copy(error, describe(partition.address))
        assert round_.value is not None
        return round_.value

    def check_soon(self, partition: Partition, listener: OnChecked) -> None:
        """`check_one` with no task to wait for it. If the root closes first, nobody is told."""
        if not self._lifetime.closed:
            round_ = self._open_round()
            round_.partitions[partition] = None
            round_.listeners.append((partition, listener))

    async def check(
        self, partitions: Collection[Partition], *, exact: bool = False, keys: Sequence[str] = ()
    ) -> HeadCheck:
        """Make partitions current, and read the cells with these keys."""
        found = await self.check_sound(partitions, exact=exact, keys=keys)
        for partition in partitions if found.damaged else ():
            if partition.address in found.damaged:
                raise own_copy(found.damaged[partition.address])
        return found

    async def check_sound(
        self, partitions: Collection[Partition], *, exact: bool = False, keys: Sequence[str] = ()
    ) -> HeadCheck:
        """`check`, except that a partition with a damaged head is left as it is."""
        round_ = self._open_round()
        round_.partitions.update(dict.fromkeys(partitions))
        if exact:
            round_.exact.update(partitions)
        round_.keys.update(keys)
        return await round_.wait()

    def last_check_of(self, path: str) -> trio.Event | None:
        """What is set once all checks of this state's heads that are under way have ended."""
        for round_ in (*reversed(self._rounds), self._reading):
            if round_ is not None and any(p.address[1] == path for p in round_.partitions):
                return round_.done
        return None

    async def run(self) -> None:
        try:
            while True:
                if not self._rounds:
                    self._wanted.clear()
                    await self._wanted.wait()
                round_, started = self._rounds.popleft(), trio.current_time()
                self._reading = round_
                try:
                    round_.resolve(await self._read(round_))
                except Exception as error:
                    round_.fail(self._storage.failed(error))
                # A crowd is split over rounds, so that storage reads one while the loop answers
                # another. On slow storage a round takes them all.
                seconds = trio.current_time() - started
                self._round_size = max(_LEAST_ROUND, int(seconds / _ANSWER_SECONDS / 2))
                round_.tell_listeners()
                self._reading = None
                del round_
        finally:
            for unfinished in (self._reading, *self._rounds):
                if unfinished is not None:
                    unfinished.fail(self._lifetime.closed_error())

    def _open_round(self) -> _Round:
        if self._lifetime.closed:
            raise self._lifetime.closed_error()
        rounds = self._rounds
        if not rounds or len(rounds[-1].partitions) >= self._round_size:
            rounds.append(_Round())
            self._wanted.set()
        return rounds[-1]

    def _are_current(self, partitions: Collection[Partition], peeks: int) -> bool:
        for partition in partitions:  # noqa: SIM110 (a generator would slow every derived read)
            if not self.is_current(partition, peeks):
                return False
        return True

    def _peek(self) -> bool:
        """Learn the tip without a read, if the provider can tell it at once."""
        self._lifetime.check_open()
        self._telemetry.checked_heads()
        self.looked.announce(None)
        self.peeks += 1
        tip = self._ledger.peek()
        if tip is None:
            self._foreign = MAX_NUMBER
            return False
        self._foreign, self._position = self._ledger.foreign(tip), tip.position
        return True

    async def _read(self, round_: _Round) -> HeadCheck:
        ledger, exact = self._ledger, round_.exact
        heads = {partition: partition.head for partition in round_.partitions}
        checked = [(p, -1 if p.committing or p in exact else p.checked) for p in heads]
        damaged: dict[Address, Damaged] = {}

        def read(tx: Reader, tip: Tip) -> _Found:
            foreign = ledger.foreign(tip)
            behind = [partition for partition, position in checked if position < foreign]
            known = [(p.address, n if (n := heads[p].revision) > 0 else 0) for p in behind]
            # A load may follow, which then needs no read of its own.
            loaded = {p.address[:2] for p in behind if p.state.loader is not None}
            epochs = {path: claims.epoch_key(root, path) for root, path in loaded}
            records = sound_heads(tx, known, damaged)
            cells = tx.cells(list(round_.keys.union(epochs.values())))
            return _Found(tip, foreign, behind, records, {cell.key: cell for cell in cells}, epochs)

        self._telemetry.checked_heads()
        work = brief(read, len(heads) + len(round_.keys))
        tip, foreign, behind, records, cells, keys = await ledger.read_at_tip(work)
        if damaged:
            self._storage.note_damage(damaged)
        newer, position = {record.address: record for record in records}, tip.position
        for partition in behind:
            record = newer.get(partition.address)
            if record is None and damaged and partition.address in damaged:
                continue
            if record is not None or heads[partition].revision < 0:
                heads[partition] = head = Head(
                    partition.values, record or absent(partition.address)
                )
                partition.publish(head)
            partition.confirm(position)
        self.position_seen.announce(position)
        self.looked.announce(None)
        epochs = {path: cells.get(key) or Cell(key, None) for path, key in keys.items()}
        return HeadCheck(position, foreign, heads, cells, damaged, epochs)


class _Found(NamedTuple):
    tip: Tip
    foreign: int
    behind: list[Partition]  # those whose heads had to be looked up
    records: list[Record]
    cells: dict[str, Cell]
    epoch_keys: dict[str, str]

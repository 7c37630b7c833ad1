"""Head checks: one look at storage for all who are waiting, never one that is already under way.

The tip says where the last commit by anyone else ended. A partition that has been checked since
then is current, so most checks read nothing but the tip.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._model.checks import MAX_NUMBER
from .._model.errors import StatesmanError
from .._model.heads import Head
from .._model.records import Address, Cell, Record, Tip, describe
from ..providers.protocol import Damaged, Provider, Reader, sound_heads
from .lifetime import Lifetime
from .partition import Partition
from .storage import Storage
from .telemetry import Telemetry
from .waiting import Announcer, Shared, Wakeup, checkpoint, own_copy


class HeadCheck(NamedTuple):
    """What one snapshot of storage showed."""

    position: int
    foreign: int  # where the last commit by anyone else ended
    heads: dict[Partition, Head]  # of this very snapshot, for those who asked for `exact` ones
    cells: dict[str, Cell]
    damaged: dict[Address, Damaged]  # the heads that cannot be read


class _Round(Shared[HeadCheck]):
    """All that has been asked for since the last read began."""

    def __init__(self) -> None:
        super().__init__()
        self.partitions: set[Partition] = set()
        self.exact: set[Partition] = set()
        self.keys: set[str] = set()


class HeadChecker:
    def __init__(self, storage: Storage, lifetime: Lifetime, telemetry: Telemetry) -> None:
        self._storage, self._ledger = storage, storage.ledger
        self._lifetime, self._telemetry = lifetime, telemetry
        self.position_seen = Announcer[int]()
        self._next: _Round | None = None
        self._wanted = Wakeup()
        self._can_peek = type(storage.provider).peek is not Provider.peek
        self._peeks = 0
        self._foreign = self._position = 0  # as of the last peek

    async def make_current(self, partition: Partition) -> None:
        """Make the partition's head reflect every commit acknowledged before this call."""
        if self._can_peek and partition.checked >= 0:
            peeks = self._peeks
            await checkpoint()
            if peeks == self._peeks:  # the first of this pass peeks for all
                self._peek()
            # Storage may show a commit of this root's whose answer has not come back yet.
            if partition.checked >= self._foreign and not (
                partition.committing and self._position > self._ledger.position
            ):
                return
        await self.check_one(partition)

    async def end_of_log(self) -> tuple[int, int]:
        """The namespace's position, and where the last commit by anyone else ended."""
        if self._can_peek:
            await checkpoint()
            if self._peek():
                return self._position, self._foreign
        return (await self.check(()))[:2]

    async def check_one(self, partition: Partition, keys: Sequence[str] = ()) -> HeadCheck:
        """`check`, with errors that name the partition."""
        try:
            return await self.check((partition,), keys=keys)
        except StatesmanError as error:
            raise error._about(describe(partition.address)) from error.__cause__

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
        self._lifetime.check_open()
        round_ = self._next
        if round_ is None:
            round_ = self._next = _Round()
            self._wanted.set()
        round_.partitions.update(partitions)
        if exact:
            round_.exact.update(partitions)
        if keys:
            round_.keys.update(keys)
        return await round_.wait()

    async def run(self) -> None:
        round_ = None
        try:
            while True:
                await self._wanted.wait()
                round_, self._next = self._next, None
                assert round_ is not None
                try:
                    round_.resolve(await self._read(round_))
                except Exception as error:
                    round_.fail(self._storage.failed(error))
                round_ = None
        finally:
            for unfinished in (round_, self._next):
                if unfinished is not None:
                    unfinished.fail(self._lifetime.closed_error())

    def _peek(self) -> bool:
        """Learn the tip without a read, if the provider can tell it at once."""
        self._lifetime.check_open()
        self._telemetry.checked_heads()
        self._peeks += 1
        tip = self._ledger.peek()
        if tip is None:
            self._foreign = MAX_NUMBER
            return False
        self._foreign, self._position = self._ledger.foreign(tip), tip.position
        return True

    async def _read(self, round_: _Round) -> HeadCheck:
        ledger, exact, keys = self._ledger, round_.exact, list(round_.keys)
        heads = {partition: partition.head for partition in round_.partitions}
        checked = {p: -1 if p.committing or p in exact else p.checked for p in heads}
        damaged: dict[Address, Damaged] = {}

        def read(tx: Reader, tip: Tip) -> tuple[Tip, int, list[Record], list[Cell]]:
            foreign = ledger.foreign(tip)
            known = [
                (p.address, max(h.revision, 0)) for p, h in heads.items() if checked[p] < foreign
            ]
            return tip, foreign, sound_heads(tx, known, damaged), tx.cells(keys)

        self._telemetry.checked_heads()
        tip, foreign, records, cells = await ledger.read_at_tip(read)
        newer = {record.address: record for record in records}
        for partition, head in heads.items():
            if checked[partition] < foreign and partition.address not in damaged:
                if partition.address in newer or head.revision < 0:
                    record = newer.get(partition.address, head.record)
                    heads[partition] = Head(partition.values, record)
                    partition.publish(heads[partition])
                partition.confirm(tip.position)
        self.position_seen.announce(tip.position)
        return HeadCheck(tip.position, foreign, heads, {cell.key: cell for cell in cells}, damaged)

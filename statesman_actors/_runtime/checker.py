"""Head checks: one look at storage for all who are waiting, never one that is already under way.

The tip says where the last commit by anyone else ended. A slot checked since then is current,
so most checks read nothing but the tip.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trio.lowlevel import checkpoint

from .._model.checks import MAX_NUMBER
from .._model.errors import StatesmanError
from .._model.heads import Head
from .._model.records import Address, Cell, Record, Tip, describe
from ..providers.protocol import Damaged, Provider, Reader, sound_heads
from .slot import Slot
from .waiting import Bell, Shared, own_copy

if TYPE_CHECKING:
    from .runtime import Runtime


class Sight(NamedTuple):
    """One snapshot of storage."""

    position: int
    foreign: int  # where the last commit by anyone else ended
    heads: dict[Slot, Head]  # exact for the slots that asked for that
    cells: dict[str, Cell]
    damaged: dict[Address, Damaged]  # the heads that cannot be read


class _Round(Shared[Sight]):
    def __init__(self) -> None:
        super().__init__()
        self.slots: set[Slot] = set()
        self.exact: set[Slot] = set()
        self.keys: set[str] = set()


class Checker:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._ledger = runtime, runtime.ledger
        self._next: _Round | None = None
        self._bell = Bell()
        self._can_peek = type(self._ledger.provider).peek is not Provider.peek
        self._peeks = 0
        self._foreign = self._position = 0  # as of the last peek

    async def verify(self, slot: Slot) -> None:
        """Make the slot's head reflect every commit acknowledged before this call."""
        if self._can_peek and slot.checked >= 0:
            peeks = self._peeks
            await checkpoint()
            if peeks == self._peeks:
                self._peek()
            if slot.checked >= self._foreign and not (
                slot.flying and self._position > self._ledger.position
            ):
                return
        await self.check_one(slot)

    async def check_one(self, slot: Slot, keys: Sequence[str] = ()) -> Sight:
        """`check`, with errors that name the partition."""
        try:
            return await self.check((slot,), keys=keys)
        except StatesmanError as error:
            raise error._about(describe(slot.address)) from error.__cause__

    async def look(self) -> tuple[int, int]:
        """The namespace's position, and where the last commit by anyone else ended."""
        if self._can_peek:
            await checkpoint()
            if self._peek():
                return self._position, self._foreign
        return (await self.check(()))[:2]

    async def check(
        self, slots: Collection[Slot], *, exact: bool = False, keys: Sequence[str] = ()
    ) -> Sight:
        """Verify slots and read cells. With `exact`, also get the heads of that one snapshot."""
        sight = await self.survey(slots, exact=exact, keys=keys)
        if sight.damaged:
            for slot in slots:
                if slot.address in sight.damaged:
                    raise own_copy(sight.damaged[slot.address])
        return sight

    async def survey(
        self, slots: Collection[Slot], *, exact: bool = False, keys: Sequence[str] = ()
    ) -> Sight:
        """`check`, except that a slot with a damaged head is left as it is."""
        self._runtime.check_open()
        round_ = self._next
        if round_ is None:
            round_ = self._next = _Round()
            self._bell.ring()
        round_.slots.update(slots)
        if exact:
            round_.exact.update(slots)
        if keys:
            round_.keys.update(keys)
        return await round_.wait()

    async def run(self) -> None:
        round_ = None
        try:
            while True:
                await self._bell.wait()
                round_, self._next = self._next, None
                assert round_ is not None
                try:
                    round_.resolve(await self._read(round_))
                except Exception as error:
                    round_.fail(self._runtime.storage_failed(error))
                round_ = None
        finally:
            for unfinished in (round_, self._next):
                if unfinished is not None:
                    unfinished.fail(self._runtime.closed_error())

    def _peek(self) -> bool:
        self._runtime.check_open()
        self._runtime.telemetry.head_checks += 1
        self._peeks += 1
        tip = self._ledger.peek()
        if tip is None:
            self._foreign = MAX_NUMBER
            return False
        self._foreign, self._position = self._ledger.foreign(tip), tip.position
        return True

    async def _read(self, round_: _Round) -> Sight:
        ledger, exact, keys = self._ledger, round_.exact, list(round_.keys)
        heads = {slot: slot.head for slot in round_.slots}
        checked = {s: -1 if s.flying or s in exact else s.checked for s in heads}

        damaged: dict[Address, Damaged] = {}

        def read(tx: Reader, tip: Tip) -> tuple[Tip, int, list[Record], list[Cell]]:
            foreign = ledger.foreign(tip)
            known = [
                (s.address, max(h.revision, 0)) for s, h in heads.items() if checked[s] < foreign
            ]
            return tip, foreign, sound_heads(tx, known, damaged), tx.cells(keys)

        self._runtime.telemetry.head_checks += 1
        tip, foreign, records, cells = await ledger.read_at_tip(read)
        newer: dict[Address, Record] = {record.address: record for record in records}
        for slot, head in heads.items():
            if checked[slot] < foreign and slot.address not in damaged:
                if slot.address in newer or head.revision < 0:
                    heads[slot] = Head(slot.values, newer.get(slot.address, head.record))
                    slot.publish(heads[slot])
                slot.checked = max(slot.checked, tip.position)
        self._runtime.tail.advance(tip.position)
        return Sight(tip.position, foreign, heads, {cell.key: cell for cell in cells}, damaged)

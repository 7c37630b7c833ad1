"""What a provider must supply.

A provider is passive. It runs a function of the ledger's inside one storage transaction, and
gives that function a few batch-shaped primitives. The rules (guards, positions, tokens,
retention) live in those functions, once for all providers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from .._model import checks, keys
from .._model.errors import ProviderError
from .._model.flags import VACANT
from .._model.policies import Capabilities, Retention
from .._model.records import Address, Cell, Extent, Record, Stamp, Tip, absent, floor_in, vacancy
from .plan import Plan

T = TypeVar("T")

Pairs = Sequence[tuple[Address, int]]
Ranges = Sequence[tuple[str, str]]
Field = Literal["position", "commit_end", "time", "offset"]
"""The fields of a record that never fall as its partition's revisions rise."""

KEEP_ALL = Retention()


class Busy(ProviderError):
    """The write lock was not to be had in a short attempt. Nothing ran; the ledger tries again."""


class Uncertain(ProviderError):
    """The work ran to its end, but the storage did not say whether it committed."""


class Damaged(ProviderError):
    """A stored row cannot be read. The transaction can go on, and other rows may be sound."""


class Setback(NamedTuple):
    """Housekeeping of a provider's own that has been failing for so many seconds."""

    error: ProviderError
    seconds: float


class Reader(ABC):
    """One snapshot of one namespace. Text sorts by code point.

    The methods that are not abstract work from the others, slowly. Override them with
    whatever the storage can do from an index.
    """

    @abstractmethod
    def tip(self) -> Tip:
        """What `set_tip` stored last, or `Tip()`."""

    @abstractmethod
    def heads(self, known: Pairs) -> list[Record]:
        """The newest record of each address, unless its revision is the one paired with it.

        Under the write lock this is the write condition: whatever comes back is a conflict.
        Storage that can `remove` partitions also returns their `vacancies`.
        """

    @abstractmethod
    def records(self, wanted: Pairs) -> list[Record]:
        """The records with these addresses and revisions that are still stored, in any order."""

    @abstractmethod
    def log(
        self,
        after: int,
        upto: int,
        limit: int,
        root: str | None = None,
        paths: Collection[str] | None = None,
    ) -> list[Record]:
        """The first records with `after < position <= upto`, in order, of that root and paths.

        Returns `limit` of them if there are so many, or stops early with the record that
        brings their sizes to `PAGE_BYTES`.
        """

    @abstractmethod
    def partitions(
        self, root: str, path: str, prefix: str, after: str | None, limit: int
    ) -> list[Extent]:
        """The first `limit` partitions of a state that start with `prefix`, sorted."""

    @abstractmethod
    def cells(self, keys: Sequence[str]) -> list[Cell]:
        """The cells with these keys, expired or not."""

    @abstractmethod
    def scan(self, prefix: str, after: str | None, limit: int) -> list[Cell]:
        """The first `limit` cells whose keys start with `prefix`, sorted by key."""

    def between(self, ranges: Ranges, limit: int) -> list[Cell]:
        """The first `limit` cells with `low < key < high` of each range, all sorted by key.

        The ranges do not overlap. A large value may be left out, as `None`.
        """
        found = []
        for low, high in sorted(ranges):
            found += [c for c in self.scan("", low, limit) if c.key < high]
        return found

    def stamp(self, after: int) -> Stamp | None:
        """The place of the first stored record past a position."""
        for record in self.log(after, checks.MAX_NUMBER, 1):
            return Stamp(
                record.position, record.commit_end, record.time, record.commit_id, record.skew
            )
        return None

    def touched(self, after: int, upto: int, root: str) -> list[tuple[Extent, int]]:
        """Each partition of the root with records in `after < position <= upto`.

        Its head comes with the revision of the last such record.
        """
        last = {record.address: record.revision for record in walk_log(self, after, upto, root)}
        heads = self.heads([(address, 0) for address in last])
        return [(extent(head), last[head.address]) for head in heads]

    def locate(self, field: Field, limits: Pairs) -> dict[Address, int]:
        """For each address, the last revision whose `field` is at most the limit, else 0.

        A revision that has been trimmed counts as being within any limit.
        """
        found = dict.fromkeys((address for address, _ in limits), 0)
        heads = self.heads([*found.items()])
        revisions = {head.address: head.revision for head in heads if not head.flags & VACANT}
        for address, limit in limits:

            def key(revision: int, address: Address = address) -> Any:
                stored = self.records([(address, revision)])
                return getattr(stored[0], field) if stored else float("-inf")

            found[address] = bisect_right(range(1, revisions.get(address, 0) + 1), limit, key=key)
        return found

    def due(
        self, root: str, path: str, after: tuple[int, str], limit: int
    ) -> list[tuple[int, str]]:
        """The first `(pending_due, partition)` of a state's heads that sort after `after`."""
        extents = self.partitions(root, path, "", None, checks.MAX_NUMBER)
        heads = self.heads([(found.address, 0) for found in extents])
        pending = [(h.pending_due, h.address[2]) for h in heads if h.pending_due is not None]
        return sorted(deadline for deadline in pending if deadline > after)[:limit]


class Writer(Reader):
    """One namespace under its write lock. Reads see this transaction's own writes."""

    @abstractmethod
    def set_tip(self, tip: Tip) -> None: ...

    @abstractmethod
    def append(self, records: Sequence[Record]) -> None:
        """Store records, which come in position order. The last of an address is its head."""

    @abstractmethod
    def trim(self, first_kept: Pairs) -> int:
        """Delete each address's revisions below the one paired with it.

        Returns the highest position deleted, or 0.
        """

    @abstractmethod
    def blank(self, address: Address) -> None:
        """Replace every record of the address with its `tombstone`."""

    @abstractmethod
    def put(self, cells: Sequence[Cell]) -> None:
        """Store or replace cells, and delete those whose value is `None`. Keys are distinct."""

    @abstractmethod
    def expire(self, now: int, limit: int) -> int:
        """Delete up to `limit` cells with `expires < now`, and return how many."""

    def remove(self, addresses: Sequence[Address]) -> bool:
        """Delete all that is stored of these partitions, and say whether this storage can.

        If it cannot, a deleted partition keeps one empty record, and so its name.
        """
        return False

    def keep_lock(self) -> bool:
        """Keep the lock for a `write` that follows in a moment, and say whether it is kept.

        Called only before anything is written. It lets a writer that lost a race rebuild on the
        true head, where other processes could otherwise beat it every time.
        """
        return False


class Provider(ABC):
    """Storage for one namespace. Making one does no I/O.

    Storage trouble is a `ProviderError`. An exception from `work` comes out as it is.
    """

    shared: bool = True
    """Whether something other than this object may write to the same namespace."""

    takes_plans: bool = False
    """Whether `write_planned` can be faster than `write`."""

    def __init__(
        self,
        *,
        retention: Retention = KEEP_ALL,
        replace_retention: bool = False,
        single_writer: bool = False,
        read_only: bool = False,
    ) -> None:
        if not isinstance(retention, Retention):
            raise TypeError(f"retention must be a Retention, not {type(retention).__name__}")
        if read_only and (single_writer or replace_retention):
            raise ValueError("read_only excludes single_writer and replace_retention, which write")
        self.capabilities = Capabilities(not retention.revert_only, retention, bool(single_writer))
        self.replace_retention = replace_retention
        self.read_only = read_only
        self._roots: dict[str, Any] = {}  # the ledger of each root that has this provider open

    @abstractmethod
    async def open(self) -> None:
        """Connect and, unless `read_only`, create or migrate. It may follow a `close`."""

    @abstractmethod
    async def close(self) -> None:
        """Release every thread and connection."""

    @abstractmethod
    async def read(self, work: Callable[[Reader], T]) -> T:
        """Run `work` on a snapshot that holds every commit acknowledged before this call."""

    @abstractmethod
    async def write(self, work: Callable[[Writer], T]) -> T:
        """Run `work` under the write lock, and commit all of it durably, or none if it raises.

        Raises `Busy` rather than wait long for the lock, and `Uncertain` if the commit's answer
        is lost. Raises `Cancelled` only if `work` did not start. Calls never overlap.
        """

    async def write_planned(
        self, plan: Callable[[], Plan | None], work: Callable[[Writer], object]
    ) -> Tip | None:
        """Commit what `plan` returns if its assumptions hold, and return the tip that it followed.

        Otherwise, or without asking for a plan, do `write(work)` and return `None`. It raises as
        `write` does, but `Cancelled` only if nothing is stored. After `Uncertain`, a plan may
        still land at any time.
        """
        await self.write(work)
        return None

    def peek(self) -> Tip | None:
        """The committed tip, if that can be had without waiting. It spares a read its `read`."""
        return None

    def setbacks(self) -> Sequence[Setback]:
        """What is failing now with no caller to hear of it. `Root.health` reports these."""
        return ()


def may_plan(provider: Provider) -> bool:
    """Whether to send it plans. They would bypass a subclass that overrides only `write`."""
    if provider.takes_plans:
        for cls in type(provider).__mro__:
            if "write_planned" in vars(cls) or "write" in vars(cls):
                return "write_planned" in vars(cls)
    return False


def extent(head: Record) -> Extent:
    return Extent(head.address, head.revision, head.offset, head.size)


def vacancies(reader: Reader, rowless: Pairs) -> list[Record]:
    """For `heads`: what stands for each of these partitions, which have no records."""
    states = {address[:2] for address, _ in rowless}
    floors = {}
    for cell in reader.cells([keys.key(keys.FLOOR, *state) for state in states]):
        try:
            floors[tuple(cell.key.split(keys.SEPARATOR)[1:])] = floor_in(cell)
        except msgspec.DecodeError:
            raise Damaged(f"The cell {cell.key!r} is damaged. Run verify.") from None
    found = ((address, known, floors.get(address[:2])) for address, known in rowless if floors)
    return [vacancy(a, floor) for a, known, floor in found if floor and floor.revision != known]


def head_of(reader: Reader, address: Address) -> Record:
    found = reader.heads([(address, 0)])
    return found[0] if found else absent(address)


def sound_heads(reader: Reader, known: Pairs, damaged: dict[Address, Damaged]) -> list[Record]:
    """`Reader.heads`, with each head that cannot be read put in `damaged` instead."""
    try:
        return reader.heads(known)
    except Damaged as error:
        if len(known) == 1:
            damaged[known[0][0]] = error
            return []
    half = len(known) // 2
    return sound_heads(reader, known[:half], damaged) + sound_heads(reader, known[half:], damaged)


def walk_log(reader: Reader, after: int, upto: int, root: str | None = None) -> Iterator[Record]:
    while page := reader.log(after, upto, 1000, root):
        yield from page
        after = page[-1].position


def walk_cells(reader: Reader, prefix: str) -> Iterator[Cell]:
    after, limit = None, 256
    while True:
        page = reader.scan(prefix, after, limit)
        yield from page
        if len(page) < limit:
            return
        after = page[-1].key

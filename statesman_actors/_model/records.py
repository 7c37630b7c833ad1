"""What a ledger stores: records, cells, and the tip of each namespace."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from .flags import CARRIED, EXPIRED, FIRED, FIRST, STILL_GONE, VACANT, VOID
from .status import DELETED as DELETED
from .status import Status, committed_status, value_time

Address = tuple[str, str, str]
"""Root, path and partition. The partition of a state that has none is the empty string."""


def describe(address: Address) -> str:
    root, path, partition = address
    return f"{root}:{path}[{partition!r}]" if partition else f"{root}:{path}"


class Operation(enum.StrEnum):
    """What made a record."""

    SET = "set"
    UPDATED = "updated"
    REFRESHED = "refreshed"
    INVALIDATED = "invalidated"
    CLEARED = "cleared"
    FAULTED = "faulted"
    REVERTED = "reverted"
    ERASED = "erased"
    DELETED = "deleted"


OPERATIONS = tuple(Operation)
"""`Record.operation` is an index into this, so the order is part of the storage format."""

SET, UPDATED, REFRESHED, INVALIDATED, CLEARED, FAULTED, REVERTED, ERASED = range(DELETED)


class Record(msgspec.Struct, array_like=True, gc=False):
    """One revision of one partition. It stands alone: no read needs an earlier record.

    Times are microseconds since 1970 UTC. `value`, `error` and `metadata` are JSON text.
    `label` and `place` fill in its last fields on its way to storage. After that it never changes.
    """

    address: Address
    revision: int
    operation: int
    time: int
    offset: int = 0  # bytes of all earlier values of this partition
    size: int = 0  # bytes of this value
    value: str | None = None
    version: int = 1
    fresh_until: int | None = None
    due: int | None = None
    flags: int = 0
    error: str | None = None
    metadata: str | None = None
    position: int = 0
    rest: int = 0  # how many records follow this one in its atomic commit
    commit_id: int = 0
    skew: int = 0  # how far `time` is ahead of the writer's clock, since commit times never fall
    fired: str | None = None  # JSON: what timers have fired for, beyond what the flags say
    value_at: int | None = None  # when the value was written, if an earlier record did that

    def label(self, metadata: str | None, rest: int = 0) -> None:
        """Before it is committed: add what its write says about it."""
        self.metadata, self.rest = metadata, rest

    @property
    def written_at(self) -> int:
        """The time of the commit by its own writer's clock."""
        return self.time - self.skew

    @property
    def deleted_at(self) -> int:
        """For a deletion: its position, or 0 if it is an expiry. A vacancy has `asked_at`."""
        return 0 if self.flags & EXPIRED else self.position

    @property
    def commit_end(self) -> int:
        return self.position + self.rest

    @property
    def lacks_value(self) -> bool:
        """It was committed with a value that this copy leaves out, as a receipt's does."""
        return self.value is None and self.size > 0

    @property
    def replaced_at(self) -> int:
        """The last revision that replaced or dropped the content, and did not just carry it on."""
        return self.revision - self.flags // CARRIED

    @property
    def pending_due(self) -> int | None:
        """The deadline that a timer has yet to fire for."""
        return None if self.flags & FIRED else self.due

    @property
    def status(self) -> Status:
        """The status when it was committed."""
        return committed_status(self)


def absent(address: Address) -> Record:
    """What stands before a partition's first record. It is never stored."""
    return Record(address, 0, CLEARED, 0)


def successor(base: Record, operation: int, now: int, content: Record | None = None) -> Record:
    """The record after `base`. It holds the value of `content` unchanged, or no value."""
    record = Record(base.address, base.revision + 1, operation, now, base.offset + base.size)
    if content is not None and content.value is not None:
        record.size, record.value, record.version = content.size, content.value, content.version
        record.fresh_until, record.due = content.fresh_until, content.due
        record.fired, record.value_at = content.fired, value_time(content)
    if content is not None:
        flags = 0 if content.operation == DELETED else content.flags & ~(FIRST | STILL_GONE)
        record.flags = flags + CARRIED if content is base else flags % CARRIED
    if base.operation == DELETED and operation != DELETED:
        record.flags |= FIRST
    if content is base and (base.operation == DELETED or base.flags & STILL_GONE):
        record.flags |= STILL_GONE
    return record


def invalidation(base: Record, now: int) -> Record:
    """The record that keeps the value of `base` and ends its freshness."""
    record = successor(base, INVALIDATED, now, base)
    record.flags |= VOID
    if record.value is not None and (record.fresh_until is None or record.fresh_until > now):
        record.fresh_until = now
    return record


def deletion(head: Record | Extent, now: int, *, expired: bool = False) -> Record:
    """The record that deletes `head`. An expiry keeps `VOID`, for any load in flight to see."""
    offset, flags = head.offset + head.size, EXPIRED if expired else 0
    if expired and isinstance(head, Record):
        flags |= head.flags & VOID
    return Record(head.address, head.revision + 1, DELETED, now, offset, flags=flags)


class Floor(NamedTuple):
    """What a state remembers of all the partitions that have been removed from it."""

    revision: int = 0  # the highest that any had
    position: int = 0  # of the last deletion among them
    asked_at: int = 0  # none was written, or deleted on request, past this position
    time: int = 0


_decode_floor = msgspec.json.Decoder(Floor).decode


def floor_in(cell: Cell) -> Floor:
    return _decode_floor(cell.value or "")


def vacancy(address: Address, floor: Floor) -> Record:
    """The head of a partition that has no rows, in a state from which some have been removed.

    Its revision is the state's floor, so a partition that is made again reuses no revision, and a
    writer who still holds an older head is in conflict.
    """
    return Record(
        address, floor.revision, DELETED, floor.time, flags=VACANT, position=floor.asked_at
    )


def place(records: Iterable[Record], after: Tip, commit_id: int, now: int) -> tuple[int, int]:
    """Give records the positions that follow a tip. Returns the last position and commit time.

    Commit times never fall, so if the tip is ahead of the writer's clock they record by how much.
    """
    position, time = after.position, after.time
    for record in records:
        record.position = position = position + 1
        record.commit_id = commit_id
        if record.time < time:
            record.time = time
        else:
            time = record.time
        if time > now:
            record.skew = time - now
    return position, time


def unplace(records: Iterable[Record], times: Iterable[int]) -> None:
    """Undo `place` for records that were not stored, given the times that they had before."""
    for record, time in zip(records, times, strict=True):
        record.time, record.position, record.commit_id, record.skew = time, 0, 0, 0


def tombstone(record: Record) -> Record:
    """What erasing leaves of a record: its place in the ledger and nothing else."""
    return Record(
        record.address,
        record.revision,
        DELETED if record.operation == DELETED else ERASED,
        record.time,
        record.offset,
        flags=record.flags & FIRST,
        position=record.position,
        rest=record.rest,
        commit_id=record.commit_id,
        skew=record.skew,
    )


class Cell(NamedTuple):
    """A small keyed row of JSON text. Putting one whose value is `None` deletes it."""

    key: str
    value: str | None
    expires: int | None = None


class Tip(NamedTuple):
    """Where a namespace stands. An empty one is `Tip()`."""

    position: int = 0  # of the last record
    time: int = 0  # of the last record
    session: int = 0  # who committed last
    since: int = 0  # the position before that session's unbroken run of commits
    token: int = 0  # the last writer token handed out
    claimed: int = 0  # while that token's claim stands, a random id of the claim

    def foreign_to(self, session: int) -> int:
        """The position of the last commit that no actor of that session made."""
        return self.since if self.session == session else self.position


class Stamp(NamedTuple):
    """A record's place in the log, without its content."""

    position: int
    commit_end: int
    time: int
    commit_id: int
    skew: int = 0


class Extent(NamedTuple):
    """A partition's head, without its content."""

    address: Address
    revision: int
    offset: int
    size: int

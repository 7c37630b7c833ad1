"""One load: the phase that it is in, why it is wanted, and how it ended. It does no I/O."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from ..._ledger.receipts import Receipt
from ..._model.flags import EXPIRED, STILL_GONE, VACANT, VOID
from ..._model.heads import Head
from ..._model.records import DELETED, Cell, Record
from ..._model.status import Status
from ..partition import Partition
from ..tracing import Causes
from ..waiting import Sleeper
from ..writes.lease import Holder
from ..writes.write import NO_TERMS, Terms


class Phase(enum.IntEnum):
    QUEUED = enum.auto()  # behind the partition's other loads, or waiting for admission
    ADMITTED = enum.auto()  # behind writes in the mailbox
    PREPARING = enum.auto()  # it has its turn, and gets a lease and the true head
    BEHIND_EDIT = enum.auto()  # an edit that waited for the load before has gone ahead of it
    LOADING = enum.auto()  # its base is fixed: the loader runs, and its result is stored
    RELEASING = enum.auto()  # it has no more to offer, and gives up its lease
    ENDED = enum.auto()


_TRANSITIONS = {
    Phase.QUEUED: {Phase.ADMITTED, Phase.ENDED},
    Phase.ADMITTED: {Phase.PREPARING, Phase.RELEASING},
    Phase.PREPARING: {Phase.BEHIND_EDIT, Phase.LOADING, Phase.RELEASING},
    Phase.BEHIND_EDIT: {Phase.PREPARING, Phase.RELEASING},
    Phase.LOADING: {Phase.RELEASING},
    Phase.RELEASING: {Phase.ENDED},
    Phase.ENDED: set[Phase](),
}


class Reason(enum.IntEnum):
    """Why a load is wanted, other than by a caller who waits for a fresh value."""

    REVALIDATION = enum.auto()  # a stale value has been served
    REFRESH = enum.auto()  # it runs even if the head is fresh
    PERIOD = enum.auto()  # like REFRESH, but it does not count as use of the partition
    INVALIDATION = enum.auto()  # of a watched or signalled partition: if overtaken, it runs again
    LOADER = enum.auto()  # another loader waits for it


class Stored(NamedTuple):
    head: Head
    at: int  # the time at which its waiters observe it


class Overtaken(NamedTuple):
    """A write or an invalidation came first. `head` is what it would have left otherwise."""

    head: Head
    at: int


class Paused:
    """Its loader was not called and nothing was stored, since the source is being left alone."""


Outcome = Stored | Overtaken | Paused | Receipt | Exception | None
"""A receipt is that of an earlier refresh with the same key. `None` means it was not needed."""


class Waiter(Sleeper):
    """One caller's wait for a load.

    A message waits only while its `cell` is stored. An erasure or a deletion removes that, and a
    load for the message would then bring the partition's data back.
    """

    __slots__ = ("_found_at", "cell", "dismissed")

    until_woken = Sleeper._sleep

    def __init__(self, cell: str | None) -> None:
        self._task, self.cell, self.dismissed = None, cell, False
        self._found_at = -1  # the head's revision in the last snapshot that had its cell

    def wake(self) -> None:
        self._wake()

    def is_in_doubt(self, revision: int) -> bool:
        return self.cell is not None and self._found_at != revision

    def learn(self, stored: Container[str], revision: int) -> None:
        """Storage has been asked for its cell."""
        if self.cell in stored:
            self._found_at = revision
        else:
            self.dismissed = True
            self._wake()


class Load:
    """With `terms` it is one caller's refresh, and nobody else shares it."""

    __slots__ = (
        *("_asked_at", "_checked", "base", "epoch", "first_seen", "holder", "_metadata"),
        *("outcome", "overdue", "partition", "phase", "reasons", "terms", "waiters"),
        *("causes", "paused", "prepared_on", "timed_out", "_replaced", "invalidated", "_storing"),
    )

    def __init__(self, partition: Partition, holder: Holder | None, terms: Terms | None) -> None:
        self.partition, self.holder, self.terms = partition, holder, terms
        self.phase = Phase.QUEUED
        self.reasons: tuple[Reason, ...] = ()
        self._metadata: str | None = None  # of the first refresh that gave any
        self._storing = False
        self.first_seen: int | None = None  # the head's revision when it first looked at storage
        self.base: Head | None = None  # the head when the loader started, until it has ended
        self.epoch: Cell | None = None  # its state's epoch, as last read before the loader started
        self.outcome: Outcome = None
        self.paused = False  # it met a pause, so it has no place and will call no loader
        self.prepared_on = -1  # the head's revision when it began to stand by
        self.timed_out = False
        self._replaced = self.invalidated = False  # by a head since `base`, see `notice`
        self.overdue = False  # its loader would not stop, so another task ends it
        self.waiters: dict[Waiter, None] = {}
        self.causes: Causes | None = None  # only in a root that is traced
        self._asked_at = -1  # the head's revision when a caller, but no message, last asked for it

    @property
    def is_ordinary(self) -> bool:
        """Whether it needs no lease, no receipt, and no care that its value is not lost."""
        return self.holder is None and self.terms is None and self.partition.values.repeatable

    @property
    def outdated(self) -> bool:
        """Whether its result can no longer be stored, so that a new caller needs another load."""
        if self.base is None:
            return self.phase in (Phase.RELEASING, Phase.ENDED)
        leased = self.holder is not None and self.holder.holds
        return self.phase is not Phase.LOADING or self.overtaken_by(self.partition.head, leased)

    def overtaken_by(self, head: Head, leased: bool, *, fault: bool = False) -> bool:
        """Whether a write since its loader started has to win over its result.

        For a repeatable load, and for any `fault`, every write wins. The value of an unrepeatable
        load loses only to a write that replaces or drops the content.

        An expiry is no such write, and nor is the removal of another partition, which raises a
        vacancy's revision. But either can hide one. A repeatable load learns of that from the
        floor, and an unrepeatable one from `notice` and the epoch.
        """
        assert self.base is not None
        partition, record, base = self.partition, head.record, self.base.record
        if record.revision == base.revision:
            return False
        if self._replaced:
            return True
        repeatable, vacant = partition.values.repeatable, record.flags & VACANT
        if (repeatable or fault) and not vacant:
            return not _is_expiry_of(base, record)
        if record.operation != DELETED and not record.flags & STILL_GONE:
            return record.replaced_at > base.revision
        # A deletion ends the lease. Where no other process writes, this root has seen it.
        if not repeatable and (leased or self.holder is None):
            return partition.deleted_at > self._checked
        if vacant:
            return record.deleted_at > self._checked
        return record.replaced_at > base.revision and not _is_expiry_of(base, record)

    def notice(self, record: Record) -> None:
        """Remember what a new head means for it, since an expiry may follow and hide that."""
        if self.base is not None and record.operation != DELETED:
            replaced = record.replaced_at > self.base.revision and not record.flags & STILL_GONE
            self._replaced |= replaced
            self.invalidated |= bool(record.flags & VOID)

    def move_epoch(self, epoch: Cell) -> None:
        """No deletion up to this epoch has matched it."""
        self.epoch = epoch

    def move_to(self, phase: Phase) -> None:
        assert phase in _TRANSITIONS[self.phase], f"{self.phase} cannot lead to {phase}"
        self.phase = phase

    def want(self, reason: Reason, metadata: str | None = None) -> None:
        if reason not in self.reasons:
            self.reasons += (reason,)
        self._metadata = self._metadata or metadata

    @property
    def lacks_metadata(self) -> bool:
        """Whether its record will have none, whatever a refresh gives from now on."""
        return self._storing and self._metadata is None

    def begin_storing(self) -> Terms:
        """Returns the terms of the write that stores its result."""
        self._storing, key = True, self.terms.key if self.terms else None
        return Terms(None, self._metadata, key) if key or self._metadata is not None else NO_TERMS

    def note_cause(self, cause: str | None) -> None:
        if self.causes is None:
            self.causes = Causes()
        self.causes.add(cause)

    def is_needed(self, now: int, is_watched: Callable[[Partition], bool]) -> bool:
        """Decide on the true head, before the loader starts."""
        head = self.partition.head
        if self.first_seen is None:
            self.first_seen = head.revision
        if self.terms is not None:
            return bool(self.waiters)
        if not (self.waiters or self._outlasts_waiters(head, is_watched)):
            return False
        forced = Reason.REFRESH in self.reasons or Reason.PERIOD in self.reasons
        return (forced and head.revision == self.first_seen) or not head.fresh(now)

    @property
    def in_doubt(self) -> bool:
        """Whether all who wait may have gone. It must then read their cells before it starts."""
        for waiter in self.waiters:
            if not waiter.is_in_doubt(self.partition.head.revision):
                return False
        return bool(self.waiters)

    def messages(self) -> dict[Waiter, str]:
        """The waiters that depend on a cell, and its key."""
        return {waiter: waiter.cell for waiter in self.waiters if waiter.cell is not None}

    def sift(self, messages: Iterable[Waiter], stored: Container[str], revision: int) -> None:
        """One snapshot has shown which of their cells are stored, and the head's revision."""
        for waiter in messages:
            waiter.learn(stored, revision)
            if waiter.dismissed:
                self.remove_waiter(waiter)
                self._asked_at = -1  # a caller who has left may have asked before the deletion

    def stand_by(self, epoch: Cell) -> None:
        """It is prepared, and waits for others to share its call."""
        self.epoch, self.prepared_on = epoch, self.partition.head.revision

    def fix_base(self, epoch: Cell) -> None:
        self.move_to(Phase.LOADING)
        self.base, self.epoch = self.partition.head, epoch
        self._checked = max(self.partition.checked, self.base.record.position)

    def mark_paused(self) -> None:
        self.paused = True

    def mark_timed_out(self) -> None:
        self.timed_out = True

    def mark_overdue(self) -> None:
        self.overdue = True

    def end(self, outcome: Outcome) -> None:
        self.move_to(Phase.ENDED)
        self.outcome = outcome
        # A fault's traceback refers to this load, whose base would keep the previous fault alive.
        self.base = None
        self.wake_waiters()

    def add_waiter(self, waiter: Waiter) -> None:
        self.waiters[waiter] = None
        if waiter.cell is None:
            self._asked_at = self.partition.head.revision

    def remove_waiter(self, waiter: Waiter) -> None:
        self.waiters.pop(waiter, None)

    def wake_waiters(self) -> None:
        for waiter in self.waiters:
            waiter.wake()

    def _outlasts_waiters(self, head: Head, is_watched: Callable[[Partition], bool]) -> bool:
        """What was cleared or erased comes back only for a caller, or a watcher, who asks."""
        record = head.record
        if record.value is not None or record.error is not None or not record.replaced_at:
            return bool(self.reasons) or self._asked_at >= 0
        for_watcher = record.status is Status.INVALIDATED and is_watched(self.partition)
        return for_watcher or self._asked_at >= record.replaced_at


def _is_expiry_of(base: Record, record: Record) -> bool:
    expired = record.operation == DELETED and record.flags & EXPIRED
    return bool(expired) and record.revision == base.revision + 1

"""What an input gives to a `compute`, and what a `compute` gives to its readers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._model.derived import Derived
from ..._model.errors import SchemaError
from ..._model.heads import Head
from ..._model.records import DELETED, ERASED, FAULTED, UPDATED, Address, Record
from ..._model.snapshots import Snapshot, StateUnavailableError, Undecodable, fault_text
from ..._model.status import Status, value_time
from ..._model.times import FOREVER
from ..._model.values import MISSING, Values
from ..partition import Partition

NEVER = -1
"""As an `until`: every read has to look at the input again."""

_NOT_FRESH = Status.STALE, Status.INVALIDATED, Status.FAULTED

Source = Partition | tuple[Derived[Any], str]
"""An input. A derived one is named, so that those who read it do not keep it in memory."""


class Basis(NamedTuple):
    """The stored partitions that an answer rests on, and what they imply for it."""

    revisions: dict[Partition, int]
    until: int  # with those revisions, the answer holds up to this moment
    fresh_until: int
    expires: int  # when the first of them expires
    stale: bool
    sensitive: bool

    @classmethod
    def of(cls, parts: Sequence[Basis]) -> Basis:
        return cls(
            {partition: n for part in parts for partition, n in part.revisions.items()},
            min((part.until for part in parts), default=FOREVER),
            min((part.fresh_until for part in parts), default=FOREVER),
            min((part.expires for part in parts), default=FOREVER),
            any(part.stale for part in parts),
            any(part.sensitive for part in parts),
        )

    def moved(self) -> list[Partition]:
        """Those of which this root has since seen a later head."""
        return [p for p, revision in self.revisions.items() if p.head.revision != revision]


class Answer:
    """`content` is equal for two answers if a `compute` cannot tell them apart."""

    __slots__ = ("_snapshot", "_values", "basis", "content")

    def __init__(self, values: Values, snapshot: Snapshot[Any], basis: Basis) -> None:
        self._values, self._snapshot, self.basis = values, snapshot, basis
        record = snapshot._record
        self.content: tuple[object, ...] = (
            (record.value, record.version)
            if snapshot.has_value
            else (snapshot.status, record.error, record.value)
        )

    def snapshot(self) -> Snapshot[Any]:
        """With the caller's own copy of a value that can be changed."""
        snapshot = self._snapshot
        if self._values.shared or not snapshot.has_value:
            return snapshot
        return Head(self._values, snapshot._record).show(snapshot.status)


def expiry_of(head: Head, now: int) -> int:
    """When a head that is still there will expire."""
    kept_for = head.values.kept_for
    return FOREVER if kept_for >= FOREVER or head.gone(now) else value_time(head.record) + kept_for


def stored_answer(
    partition: Partition, head: Head, shown: Snapshot[Any], now: int, *, outdated: bool = False
) -> Answer:
    """The answer of a partition that has this head. An `outdated` snapshot is of an earlier one."""
    values, expires = partition.values, expiry_of(head, now)
    if head.fresh(now):
        until = head.sure_until
    elif head.record.operation != DELETED and head.at(now) is not head:
        until = NEVER  # it has expired, but is back if the clock is set back before its deletion
    elif partition.state.loader is None and head.record.error is None:
        until = FOREVER if expires == FOREVER else expires - 1
    else:  # a read may load it, or its last-known value may run out
        until = NEVER
    stale, sensitive = outdated or shown.status in _NOT_FRESH, partition.state.sensitive
    basis = Basis({partition: head.revision}, until, shown._until, expires, stale, sensitive)
    return Answer(values, shown, basis)


class Outcome(NamedTuple):
    """How one call of a `compute` ended."""

    text: str | None
    error: BaseException | None = None
    partial: bool = False  # it gave up waiting for an input

    @classmethod
    def of_error(cls, error: BaseException, *, partial: bool) -> Outcome:
        """Inputs' errors that come out of a nursery count as one of them.

        The nursery has then cancelled the other reads, whose answers would not have mattered.
        """
        if isinstance(error, BaseExceptionGroup) and error.split(_OF_INPUTS)[1] is None:
            while isinstance(error, BaseExceptionGroup):
                error = min(error.exceptions, key=str)  # their order is chance
            return cls(None, error)
        return cls(None, error, partial)

    @property
    def failed(self) -> bool:
        """Whether the fault is the function's own, and not an input's that it let through."""
        return self.error is not None and not isinstance(self.error, _OF_INPUTS)

    @property
    def lasting(self) -> bool:
        """Whether the same inputs would give it again."""
        return not (self.failed or self.partial)


_OF_INPUTS = StateUnavailableError, SchemaError

Waves = list[dict[Source, tuple[object, ...]]]
"""The inputs that a `compute` read, with their contents. It asked for those of a wave at once."""


class Moment(NamedTuple):
    position: int
    time: int
    erasures: int  # how many the root had heard of


class Result(Answer):
    """A derived partition's answer, as of one moment."""

    __slots__ = ("moment", "outcome", "periodic", "shared", "waves")

    def __init__(
        self,
        derived: Derived[Any],
        record: Record,
        outcome: Outcome,
        waves: Waves,
        basis: Basis,
        moment: Moment,
    ) -> None:
        self.outcome, self.waves, self.moment = outcome, waves, moment
        values = values_of(derived, basis)
        if (error := outcome.error) is None:
            snapshot = Head(values, record).show(Status.STALE if basis.stale else Status.READY)
        else:
            cause = Undecodable(error) if isinstance(error, SchemaError) else error
            snapshot = Snapshot(record, Status.FAULTED, MISSING, FOREVER, basis.sensitive, cause)
        super().__init__(values, snapshot, basis)
        self.shared = snapshot if values.shared and snapshot.has_value else None
        self.periodic = [p for p in basis.revisions if p.state.refresh.every]
        """The inputs that are reloaded for as long as they are in use."""

    @property
    def record(self) -> Record:
        return self._snapshot._record

    def stale_snapshot(self) -> Snapshot[Any]:
        if not self._snapshot.has_value:
            return self._snapshot
        return Head(self._values, self.record).show(Status.STALE)

    def withdrawn(self, now: int, erasures: int) -> bool:
        """Whether it may hold something that has since been erased, deleted or has expired."""
        unseen = erasures != self.moment.erasures  # an erasure may lie under a later head
        return now >= self.basis.expires or any(
            unseen or p.head.record.operation in (ERASED, DELETED) for p in self.basis.moved()
        )


def values_of(derived: Derived[Any], basis: Basis) -> Values:
    return (derived._sensitive if basis.sensitive else derived._plain)._values


def record_of(
    address: Address, revision: int, outcome: Outcome, basis: Basis, moment: Moment
) -> Record:
    """What a snapshot shows of a result. It is never stored."""
    error = None if outcome.error is None else fault_text(outcome.error)
    return Record(
        address,
        revision,
        UPDATED if error is None else FAULTED,
        moment.time,
        value=outcome.text,
        fresh_until=basis.fresh_until,
        error=error,
        position=moment.position,
    )

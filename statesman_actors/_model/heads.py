"""A record joined to its state's declaration: what it means at a given time."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from .errors import SchemaError
from .flags import VOID
from .records import Record, absent
from .snapshots import Snapshot, Undecodable
from .status import Status, fresh_until, is_gone, value_time
from .times import FOREVER
from .values import MISSING, Values

_READY, _STALE, _FAULTED = Status.READY, Status.STALE, Status.FAULTED


class Head:
    """One record, and the snapshots that it gives.

    A value of an immutable type is decoded once and shared. Any other is decoded for each
    caller, except that the first gets the copy which the write has already decoded.
    """

    __slots__ = (
        *("_decodes", "_value", "cause", "exact", "ready"),
        *("record", "revision", "snapshot", "status", "sure_until", "until", "values"),
    )

    def __init__(
        self,
        values: Values,
        record: Record,
        value: Any = MISSING,
        cause: BaseException | None = None,
    ) -> None:
        self.values = values
        self.record = record
        self.revision = record.revision
        self.cause = cause  # the exception behind a fault, in the process where it was raised
        self._value = value
        # `exact` says that the record is known to have no fields that later code added.
        self._decodes = self.exact = value is not MISSING
        self.snapshot: Snapshot[Any] | None = None
        # Two short cuts past `status.py`, since a call would slow every write. A test holds them
        # to it. `ready` is `record.status is READY`.
        self.ready = record.value is not None and record.error is None and not record.flags & VOID
        self.status = _READY if self.ready else record.status  # as it was committed
        if values.expires:
            self.until = fresh_until(record, values.fresh_for)
        else:
            self.until = FOREVER if record.fresh_until is None else record.fresh_until
        self.sure_until = self.until
        """The last moment at which it is neither stale nor expired."""
        if values.kept_for < FOREVER:
            self.note_expiry()

    def note_expiry(self) -> None:
        """Of a state that expires. A commit may move the record's time, so it calls this again."""
        self.sure_until = min(self.until, value_time(self.record) + self.values.kept_for - 1)

    def gone(self, now: int) -> bool:
        """Whether the partition reads as never written: it is not, is deleted, or has expired."""
        return is_gone(self.record, self.values.kept_for, now)

    def at(self, now: int) -> Head:
        """The head as a reader takes it. A partition that is gone has revision 0."""
        if self.record.revision and self.gone(now):
            return Head(self.values, absent(self.record.address))
        return self

    def amended(self, cause: BaseException | None = None, **fields: Any) -> Head:
        """The same value, in a record with these fields changed."""
        value = self._value if self.exact else MISSING
        return Head(self.values, replace(self.record, **fields), value, cause)

    def fresh(self, now: int) -> bool:
        return (
            self.ready and now <= self.sure_until and (self._decodes or not self._to_be_replaced())
        )

    def servable(self, now: int) -> bool:
        """Whether the value may still be served while it is revalidated."""
        return (
            self.record.value is not None
            and not self.record.flags & VOID
            and now <= self.until + self.values.revalidate_for
            and not self.gone(now)
            and not self._to_be_replaced()
        )

    def last_known(self, now: int) -> bool:
        return (
            self.record.value is not None
            and now <= self.until + self.values.last_known_for
            and not self.gone(now)
            and not self._to_be_replaced()
        )

    def _to_be_replaced(self) -> bool:
        """To a state with a loader, a value that does not decode is as good as invalidated."""
        if self._decodes or self.values.state.loader is None:
            return False
        try:
            self._value = self.take()
        except SchemaError:
            return True
        return False

    def take(self) -> Any:
        """The stored value, else `initial`, else `MISSING`. May raise `SchemaError`."""
        value = self._value
        if value is MISSING:
            if self.record.value is None:
                return self.values.initial()
            value, exact = self.values.read(self.record)
            self._decodes, self.exact = True, exact or self.exact
        self._value = value if self.values.shared else MISSING
        return value

    def observe(
        self, now: int, *, revalidating: bool = True, last_known: bool = False
    ) -> Snapshot[Any]:
        """The snapshot for a reader. The flags say which windows may show a faulted value."""
        if self.ready and now <= self.sure_until:
            return self.stored()
        if (seen := self.at(now)) is not self:
            return seen.stored()
        if self.ready:
            return self.show(_STALE)
        if self.status is _FAULTED and not (
            (revalidating and self.servable(now)) or (last_known and self.last_known(now))
        ):
            sensitive = self.values.state.sensitive
            return Snapshot(self.record, _FAULTED, MISSING, self.until, sensitive, self.cause)
        return self.stored()

    def stored(self) -> Snapshot[Any]:
        """The snapshot as it was committed."""
        snapshot = self.snapshot
        if snapshot is None:
            snapshot = self.show(self.status)
            if self.values.shared and snapshot.has_value:
                self.snapshot = snapshot
        return snapshot

    def once(self) -> Snapshot[Any]:
        """`stored`, for a writer. A snapshot that the head kept would burden the collector."""
        return self.show(self.status)

    def show(self, status: Status, *, replayed: bool = False) -> Snapshot[Any]:
        cause: BaseException | Undecodable | None = self.cause
        try:
            value = self.take()
        except SchemaError as error:
            value, cause = MISSING, Undecodable(error)
        sensitive = self.values.state.sensitive
        return Snapshot(self.record, status, value, self.until, sensitive, cause, replayed)


class Unread(Head):
    """What a handle shows before it has read storage: no value, not even `initial`."""

    __slots__ = ()

    def __init__(self, values: Values, record: Record) -> None:
        super().__init__(values, record)
        self.revision = -1

    def take(self) -> Any:
        return MISSING

"""What readers get: a snapshot of one partition."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import msgspec

from .errors import SchemaError, StatesmanError
from .records import OPERATIONS, Operation, Record, describe
from .status import Status
from .times import FOREVER, to_datetime
from .values import MISSING

T_co = TypeVar("T_co", covariant=True)

MAX_FAULT_MESSAGE = 1000
HIDDEN = "<sensitive>"

_FIELD = "In the fan_in field "


@attrs.frozen(repr=False)
class Fault:
    """Why a load, a message or an effect failed: the exception's class name and its message."""

    type: str
    message: str
    _sensitive: bool = attrs.field(default=False, eq=False)

    @property
    def _shown(self) -> str:
        return HIDDEN if self._sensitive else self.message

    def __str__(self) -> str:
        return f"{self.type}: {self._shown}"

    def __repr__(self) -> str:
        message = HIDDEN if self._sensitive else repr(self.message)
        return f"Fault(type={self.type!r}, message={message})"


def name_field(error: Exception, field: str) -> None:
    """Note on an exception which field failed to load. Its fault's message then starts so."""
    with contextlib.suppress(AttributeError):  # its class is frozen
        if _FIELD + field not in getattr(error, "__notes__", ()):
            error.add_note(_FIELD + field)


def describe_error(error: BaseException, *, sensitive: bool) -> str:
    return str(Fault(type(error).__name__, fault_message(error), sensitive))


def fault_message(error: BaseException) -> str:
    try:
        notes = reversed(getattr(error, "__notes__", ()))
        fields = [note.removeprefix(_FIELD) for note in notes if note.startswith(_FIELD)]
        message = ": ".join([*fields, str(error)])
        return message[:MAX_FAULT_MESSAGE].encode(errors="replace").decode()
    except Exception:
        return "(its message cannot be read)"


def fault_text(error: BaseException) -> str:
    """The stored form of a loader's exception."""
    return _fault_text(type(error).__name__, fault_message(error))


def fault_from(text: str, *, sensitive: bool) -> Fault:
    stored = msgspec.json.decode(text)
    return Fault(stored["type"], stored["message"], sensitive)


def _fault_text(kind: str, message: str) -> str:
    return msgspec.json.encode({"type": kind, "message": message}).decode()


class Undecodable(NamedTuple):
    """Why a snapshot lacks the value that its record has."""

    error: SchemaError


class Snapshot(Generic[T_co]):
    """One partition as it was when it was read. It never changes."""

    __slots__ = ("_cause", "_record", "_replayed", "_sensitive", "_status", "_until", "_value")

    def __init__(
        self,
        record: Record,
        status: Status,
        value: Any,
        until: int,
        sensitive: bool,
        cause: BaseException | Undecodable | None = None,
        replayed: bool = False,
    ) -> None:
        self._record = record
        self._status = status
        self._value: T_co = value
        self._until = until
        self._sensitive = sensitive
        self._cause = cause  # the loader's exception, or why the record does not decode
        self._replayed = replayed

    @property
    def value(self) -> T_co:
        """The value, or `StateUnavailableError` if there is none."""
        value = self._value
        if value is MISSING:
            raise unavailable(self, "has no value")
        return value

    @property
    def has_value(self) -> bool:
        return self._value is not MISSING

    @property
    def status(self) -> Status:
        return self._status

    @property
    def revision(self) -> int:
        """1, 2, 3… for each partition; 0 if it was never written."""
        return self._record.revision

    @property
    def position(self) -> int:
        """The record's place among all commits of its storage; 0 if it was never written."""
        return self._record.position

    @property
    def operation(self) -> Operation | None:
        return OPERATIONS[self._record.operation] if self._record.revision else None

    @property
    def path(self) -> str:
        return self._record.address[1]

    @property
    def partition(self) -> str | None:
        return self._record.address[2] or None

    @property
    def committed_at(self) -> datetime | None:
        return to_datetime(self._record.time) if self._record.revision else None

    @property
    def fresh_until(self) -> datetime | None:
        """The last fresh moment; `None` if freshness never ends, or there is no stored value."""
        return to_datetime(self._until) if self._until < FOREVER else None

    @property
    def error(self) -> Fault | None:
        error = self._record.error
        return None if error is None else fault_from(error, sensitive=self._sensitive)

    @property
    def metadata(self) -> Mapping[str, str]:
        return MappingProxyType(msgspec.json.decode(self._record.metadata or "{}"))

    @property
    def replayed(self) -> bool:
        """True if an earlier call with the same idempotency key committed this."""
        return self._replayed

    def _redacted(self) -> Snapshot[T_co]:
        if not self._sensitive:
            return self
        error = None if self.error is None else _fault_text(self.error.type, HIDDEN)
        record = msgspec.structs.replace(self._record, value=None, error=error)
        return Snapshot(record, self._status, MISSING, self._until, True)

    def _key(self) -> tuple[object, ...]:
        return self._record.address, self.revision, self._status, self.has_value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot):
            return NotImplemented
        return self._key() == other._key() and bool(self._value == other._value)

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        cause = self._cause if isinstance(self._cause, Undecodable) else None
        shown = self._record, self._status, self._value, self._until, self._sensitive
        return Snapshot, (*shown, cause, self._replayed)

    def __repr__(self) -> str:
        parts = [describe(self._record.address), self._status.name, f"revision={self.revision}"]
        if self.has_value:
            parts.append(f"value={HIDDEN if self._sensitive else repr(self._value)}")
        if (error := self.error) is not None:
            parts.append(f"error={error!r}")
        return f"<Snapshot {' '.join(parts)}>"


class StateUnavailableError(StatesmanError):
    """There is no value that the read may return. `snapshot` shows what there is."""

    def __init__(self, message: str, snapshot: Snapshot[Any]) -> None:
        super().__init__(message)
        self.snapshot = snapshot

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled error travels to queues and trackers, so it leaves secrets behind."""
        return *super().__reduce__()[:2], self.__dict__ | {"snapshot": self.snapshot._redacted()}


_ADVICE = {
    Status.FAULTED: "Try again once the source is back.",
    Status.READY: "It is no longer kept.",
}


def unavailable(snapshot: Snapshot[Any], what: str) -> Exception:
    """A new error for a caller that cannot have the snapshot's value."""
    if isinstance(snapshot._cause, Undecodable):
        return snapshot._cause.error._about()
    why = "" if snapshot.error is None else f" ({snapshot.error})"
    advice = _ADVICE.get(snapshot.status, "Load or write a value first.")
    error = StateUnavailableError(
        f"{describe(snapshot._record.address)} {what}: it is {snapshot.status.name}{why}. {advice}",
        snapshot,
    )
    error.__cause__ = snapshot._cause
    return error


def is_undecodable(snapshot: Snapshot[Any]) -> bool:
    return isinstance(snapshot._cause, Undecodable)


def decodable(snapshot: Snapshot[T_co]) -> Snapshot[T_co]:
    """The snapshot, or `SchemaError` if its record does not decode."""
    if isinstance(snapshot._cause, Undecodable):
        raise snapshot._cause.error._about()
    return snapshot

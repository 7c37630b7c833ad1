"""The status rule: what a record can be used for, and until when it is fresh.

The view and the surveys apply it inside the database, so each part has its SQL beside it. There
the record is `r`, and every argument is an SQL expression. Times are microseconds.
"""

import enum
from collections.abc import Callable
from typing import Protocol

from .flags import OWN_LIFETIME, VOID
from .times import FOREVER

DELETED = 8
"""The code of `Operation.DELETED`."""


class Status(enum.StrEnum):
    """What a snapshot can be used for."""

    ABSENT = "absent"
    READY = "ready"
    STALE = "stale"
    INVALIDATED = "invalidated"
    CLEARED = "cleared"
    FAULTED = "faulted"


class _Record(Protocol):
    """The fields of `Record` that the rule reads."""

    revision: int
    operation: int
    value_at: int | None
    time: int
    skew: int
    value: str | None
    fresh_until: int | None
    flags: int
    error: str | None


# The first row that applies decides. If none does, the record is ready until it is stale.
_NOT_READY: list[tuple[Status, Callable[[_Record], bool], str | None]] = [
    (Status.ABSENT, lambda r: r.operation == DELETED, f"r.operation = {DELETED}"),
    (Status.FAULTED, lambda r: r.error is not None, "r.error IS NOT NULL"),
    (Status.INVALIDATED, lambda r: r.flags & VOID != 0, f"(r.flags & {VOID}) <> 0"),
    (Status.ABSENT, lambda r: r.value is None and not r.revision, None),  # never stored
    (Status.CLEARED, lambda r: r.value is None, "r.size = 0"),
]


def committed_status(record: _Record) -> Status:
    for status, applies, _ in _NOT_READY:
        if applies(record):
            return status
    return Status.READY


def status_at(record: _Record, fresh_for: int, now: int) -> Status:
    status = committed_status(record)
    stale = status is Status.READY and fresh_until(record, fresh_for) < now
    return Status.STALE if stale else status


def status_at_sql(fresh_for: str, now: str) -> str:
    rows = [(status, sql) for status, _, sql in _NOT_READY if sql]
    rows.append((Status.STALE, f"{fresh_until_sql(fresh_for)} < {now}"))
    cases = " ".join(f"WHEN {sql} THEN '{status}'" for status, sql in rows)
    return f"CASE {cases} ELSE '{Status.READY}' END"


def value_time(record: _Record) -> int:
    """When the value was last written or loaded, by its writer's clock."""
    return record.time - record.skew if record.value_at is None else record.value_at


def is_gone(record: _Record, kept_for: int, now: int) -> bool:
    """Whether a partition with this head reads as never written."""
    if record.operation == DELETED or not record.revision:
        return True
    return kept_for < FOREVER and value_time(record) + kept_for <= now


def is_there_sql(kept_for: str, now: str) -> str:
    """The opposite of `is_gone`. `kept_for` may be NULL."""
    expiry = f"COALESCE(r.value_at, r.committed_at - r.skew) + {kept_for}"
    return f"r.operation <> {DELETED} AND COALESCE({expiry} > {now}, TRUE)"


def fresh_until(record: _Record, fresh_for: int) -> int:
    """The last fresh moment. It is the stored one, unless the state's `fresh_for` is now shorter.

    A lifetime that the loader chose is never shortened.
    """
    until = FOREVER if record.fresh_until is None else record.fresh_until
    if fresh_for < FOREVER and record.value is not None and not record.flags & OWN_LIFETIME:
        by_policy = record.time - record.skew + fresh_for
        if by_policy < until:
            return by_policy
    return until


def fresh_until_sql(fresh_for: str) -> str:
    """NULL stands for `FOREVER`, in the result and in `fresh_for`."""
    by_policy = f"r.committed_at - r.skew + {fresh_for}"
    return (
        f"CASE WHEN r.size > 0 AND (r.flags & {OWN_LIFETIME}) = 0 "
        f"AND {by_policy} < COALESCE(r.fresh_until, {FOREVER}) THEN {by_policy} "
        f"WHEN r.fresh_until < {FOREVER} THEN r.fresh_until END"
    )

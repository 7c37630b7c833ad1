"""The status of a record `r`, in SQL that both databases run. `Head` has the same rule in Python.

Every argument is an SQL expression, and times are microseconds.
"""

from ..._model.records import OWN_LIFETIME, VOID, Status
from ..._model.times import FOREVER


def fresh_until(fresh_for: str) -> str:
    """The last fresh moment, or NULL. A `fresh_for` that is NULL or `FOREVER` has no end."""
    by_policy = f"r.committed_at - r.skew + {fresh_for}"
    return (
        f"CASE WHEN r.size > 0 AND (r.flags & {OWN_LIFETIME}) = 0 "
        f"AND {by_policy} < COALESCE(r.fresh_until, {FOREVER}) THEN {by_policy} "
        f"WHEN r.fresh_until < {FOREVER} THEN r.fresh_until END"
    )


def status(fresh_for: str, now: str) -> str:
    return (
        f"CASE WHEN r.error IS NOT NULL THEN '{Status.FAULTED}' "
        f"WHEN (r.flags & {VOID}) <> 0 THEN '{Status.INVALIDATED}' "
        f"WHEN r.size = 0 THEN '{Status.CLEARED}' "
        f"WHEN {fresh_until(fresh_for)} < {now} THEN '{Status.STALE}' ELSE '{Status.READY}' END"
    )

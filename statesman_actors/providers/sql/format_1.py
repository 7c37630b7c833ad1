"""Reading tables of format 1, for a provider that may not migrate them."""

from collections.abc import Hashable
from functools import lru_cache

from .connection import Connection, Dialect
from .queries import Query, build
from .reader import SqlReader


def stored_format(connection: Connection) -> int:
    """The format of tables that are known to exist, in the snapshot of the open transaction."""
    return int(connection.execute("SELECT MAX(version) FROM statesman_format")[0][0] or 0)


@lru_cache(512)
def _build_for_format_1(query: Query, dialect: type[Dialect], *variant: Hashable) -> str:
    sql = build(query, dialect, *variant)
    sql = sql.replace("last_session, since", "0, position")
    sql = sql.replace("r.value_at", "CAST(NULL AS BIGINT)")
    return sql.replace("r.skew", "0").replace("r.fired", "CAST(NULL AS TEXT)")


class Format1Reader(SqlReader):
    """Writers of format 1 keep no lineage and no skew, so every commit belongs to no session.

    It names no column that the migration renames. On PostgreSQL, a transaction sees the new names
    at once, even if its snapshot is older.
    """

    _build = staticmethod(_build_for_format_1)

"""Reading tables of format 1, for a provider that may not migrate them."""

from collections.abc import Sequence
from typing import Any

from .connection import Connection
from .queries import SqlReader


def stored_format(connection: Connection) -> int:
    """The format of tables that are known to exist, in the snapshot of the open transaction."""
    return int(connection.execute("SELECT MAX(version) FROM statesman_format")[0][0] or 0)


class Format1Reader(SqlReader):
    """Writers of format 1 keep no lineage and no skew, so every commit belongs to no session.

    It names no column that the migration renames. On PostgreSQL, a transaction sees the new names
    at once, even if its snapshot is older.
    """

    def _execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        sql = sql.replace("last_session, since", "0, position").replace("r.skew", "0")
        return super()._execute(sql, parameters)

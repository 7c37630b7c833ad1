"""A ledger's empty tables, made once, since making them costs as much as a short test."""

import contextlib
import sqlite3

import psycopg
import trio

import statesman_actors as sa

_EMPTY = (
    "TRUNCATE statesman_namespaces, statesman_heads, statesman_records, statesman_cells "
    "RESTART IDENTITY"
)
# Whatever is in the schema or hangs on its tables, with the version of each column's definition.
_DEFINITIONS = """
SELECT member.objid, relname, relacl, reloptions,
  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = member.objid ORDER BY attnum),
  ARRAY(SELECT DISTINCT objid FROM pg_depend
        WHERE refclassid = member.classid AND refobjid = member.objid ORDER BY 1),
  ARRAY(SELECT version FROM statesman_format)
FROM pg_depend member LEFT JOIN pg_class ON oid = member.objid
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = current_schema()::regnamespace
ORDER BY 1
"""


def sqlite_tables(path):
    """Make a database with the tables, and no namespace in them."""
    trio.run(_open_once, sa.SQLiteProvider(path))
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM statesman_namespaces")
    return path


class PostgresTables:
    """They are emptied after each use, and replaced if a test has altered their schema."""

    def __init__(self, schemas):
        self._schemas, self._stack, self._url = schemas, contextlib.ExitStack(), None

    @contextlib.contextmanager
    def empty(self):
        """The URL of a schema with the tables, and no namespace in them."""
        url, self._url = self._url or self._create(), None
        try:
            yield url
        finally:
            with contextlib.suppress(psycopg.ProgrammingError):  # a table is gone
                if self._definitions() == self._original:
                    self._admin.execute(_EMPTY)
                    self._url = url

    def close(self):
        self._stack.close()

    def _create(self):
        self.close()
        url = self._stack.enter_context(self._schemas.fresh())
        trio.run(_open_once, sa.PostgresProvider(url))
        self._admin = self._stack.enter_context(psycopg.connect(url, autocommit=True))
        self._admin.execute("SET lock_timeout = '10s'")
        self._admin.execute(_EMPTY)
        self._original = self._definitions()
        return url

    def _definitions(self):
        return self._admin.execute(_DEFINITIONS).fetchall()


async def _open_once(provider):
    await provider.open()
    await provider.close()

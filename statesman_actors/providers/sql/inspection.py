"""What an operator asks of a SQL database that the provider protocol has no word for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ..._model.errors import ProviderError
from ..._model.records import describe
from ..protocol import PAGE_BYTES, Busy, Reader
from ..sqlite.connection import SQLiteConnection
from .connection import NAMESPACE_SPAN
from .damage import typed
from .format_1 import stored_format
from .provider import SqlProvider
from .queries import SqlReader
from .status import status

_HEADS = (  # takes the time, the state's `fresh_for`, and the namespace, root and path
    "FROM statesman_heads h CROSS JOIN statesman_records r "
    "ON (r.head = h.id AND r.revision = h.revision) "
    "CROSS JOIN (SELECT CAST(? AS bigint) AS now, CAST(? AS bigint) AS fresh_for) AS given "
    "WHERE h.namespace = ? AND h.root = ? AND h.path = ?"
)
_STATUS = status("given.fresh_for", "given.now")


class Contents(NamedTuple):
    format: int
    namespaces: list[str]


def contents(provider: SqlProvider) -> Contents:
    """What a read-only provider's database holds. It blocks."""
    connection = provider.connect()
    try:
        connection.begin_read()
        rows = connection.execute("SELECT name FROM statesman_namespaces")
        names = sorted(name for (name,) in typed(rows, list[tuple[str]]))
        return Contents(stored_format(connection), names)
    except Busy:
        raise
    except ProviderError:
        connection.rollback()
        connection.prepare(provider.namespace)  # says why, if the tables are absent or newer
        raise
    finally:
        connection.close()


def cells_that_fit(tx: Reader, after: str | None, limit: int) -> int:
    """How many of the next cells make a page. A receipt is as large as the values it holds."""
    if not isinstance(tx, SqlReader):
        return limit
    lengths = tx._execute(
        "SELECT length(value) FROM statesman_cells WHERE namespace = ? AND key > ? "
        "ORDER BY key LIMIT ?",
        (tx._namespace, after or "", limit),
    )
    return min(limit, 1 + bisect_left(list(accumulate(n or 0 for (n,) in lengths)), PAGE_BYTES))


class Inspector:
    """Looks at the snapshot that a SQL provider's reader sees."""

    def __init__(self, tx: Reader) -> None:
        if not isinstance(tx, SqlReader):
            raise TypeError(f"{type(tx).__name__} does not read a SQL database")
        self._execute, self._namespace = tx._execute, tx._namespace
        self._sqlite = isinstance(tx._connection, SQLiteConnection)
        self._ids = tx._id(0), tx._id(NAMESPACE_SPAN)

    @classmethod
    def of(cls, tx: Reader) -> Inspector | None:
        return cls(tx) if isinstance(tx, SqlReader) else None

    def size(self) -> int:
        """Bytes that all namespaces take, indexes included."""
        if self._sqlite:
            sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        else:
            tables = "namespaces", "heads", "records", "cells"
            sql = "SELECT " + " + ".join(f"pg_total_relation_size('statesman_{t}')" for t in tables)
        return int(self._execute(sql)[0][0])

    def records(self) -> int:
        sql = "SELECT COUNT(*) FROM statesman_records WHERE id > ? AND id <= ?"
        return int(self._execute(sql, self._ids)[0][0])

    def paths(self, root: str) -> list[str]:
        """The states of a root that have records, whether or not it still declares them."""
        sql = "SELECT MIN(path) FROM statesman_heads WHERE namespace = ? AND root = ? AND path > ?"
        found = [""]
        while path := self._execute(sql, (self._namespace, root, found[-1]))[0][0]:
            found.append(typed(path, str))
        return found[1:]

    def counts(self, root: str, path: str, now: int, fresh_for: int) -> dict[str, int]:
        """How many of a state's partitions have each status."""
        sql = f"SELECT {_STATUS}, COUNT(*) {_HEADS} GROUP BY 1"
        return dict(self._execute(sql, (now, fresh_for, self._namespace, root, path)))

    def heads(
        self,
        root: str,
        path: str,
        now: int,
        fresh_for: int,
        status: str | None,
        after: str | None,
        limit: int,
    ) -> list[tuple[str, str, int, int]]:
        """Partition, status, revision and commit time of the next heads with a status."""
        where, parameters = "", list[object]()
        if after is not None:
            where, parameters = " AND h.partition > ?", [after]
        if status is not None:
            where, parameters = f"{where} AND {_STATUS} = ?", [*parameters, status]
        rows = self._execute(
            f"SELECT h.partition, {_STATUS}, h.revision, r.committed_at {_HEADS}{where} "
            "ORDER BY h.partition LIMIT ?",
            (now, fresh_for, self._namespace, root, path, *parameters, limit),
        )
        return typed(rows, list[tuple[str, str, int, int]])

    def damage(self) -> Iterator[str]:
        """What is wrong with the file, and rows that no primitive would ever return."""
        if self._sqlite:
            found = self._execute("PRAGMA integrity_check(10)")
            yield from (f"SQLite reports: {line}" for (line,) in found if line != "ok")
        for root, path, partition, revision in self._execute(
            "SELECT root, path, partition, revision FROM statesman_heads h WHERE namespace = ? "
            "AND NOT EXISTS (SELECT 1 FROM statesman_records r "
            "WHERE r.head = h.id AND r.revision = h.revision) LIMIT 100",
            (self._namespace,),
        ):
            yield f"{describe((root, path, partition))}: its head, revision {revision}, is missing"
        for (number,) in self._execute(
            "SELECT id FROM statesman_records r WHERE id > ? AND id <= ? AND NOT EXISTS "
            "(SELECT 1 FROM statesman_heads h WHERE h.id = r.head AND h.namespace = ?) LIMIT 100",
            (*self._ids, self._namespace),
        ):
            yield f"position {number % NAMESPACE_SPAN}: the record belongs to no partition"

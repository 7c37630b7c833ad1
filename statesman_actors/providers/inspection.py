"""What an operator asks of a SQL database, beyond what the provider protocol offers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._model.errors import ProviderError
from .._model.records import describe
from .._model.status import is_there_sql, status_at_sql
from .paging import first_page
from .protocol import Busy, Reader
from .sql.connection import NAMESPACE_SPAN, Dialect
from .sql.damage import typed
from .sql.format_1 import stored_format
from .sql.provider import SqlProvider
from .sql.queries import revisions
from .sql.reader import SqlReader
from .sqlite.connection import SQLiteConnection

_STATUS = status_at_sql("given.fresh_for", "given.now")


class Ages(NamedTuple):
    """A moment, and a state's policies that decide what its heads are then."""

    now: int
    fresh_for: int
    kept_for: int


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
    """How many of the next cells make a page. One may hold whole values, for a receipt."""
    if not isinstance(tx, SqlReader):
        return limit
    lengths = tx.rows(_cell_lengths, tx.namespace, after or "", limit)
    return len(first_page(lengths, limit, lambda row: row[0] or 0))


class Inspector:
    """Looks at the snapshot that a SQL provider's reader sees."""

    def __init__(self, tx: Reader) -> None:
        if not isinstance(tx, SqlReader):
            raise TypeError(f"{type(tx).__name__} does not read a SQL database")
        self._rows, self._namespace = tx.rows, tx.namespace
        self._sqlite = issubclass(tx.dialect, SQLiteConnection)
        self._ids = tx.ids(0, NAMESPACE_SPAN)

    @classmethod
    def of(cls, tx: Reader) -> Inspector | None:
        return cls(tx) if isinstance(tx, SqlReader) else None

    def size(self) -> int:
        """Bytes that all namespaces take, indexes included."""
        return int(self._rows(_sqlite_size if self._sqlite else _postgres_size)[0][0])

    def records(self) -> int:
        return int(self._rows(_record_count, *self._ids)[0][0])

    def paths(self, root: str) -> list[str]:
        """The states of a root that have records, whether or not it still declares them."""
        found = [""]
        while path := self._rows(_next_path, self._namespace, root, found[-1])[0][0]:
            found.append(typed(path, str))
        return found[1:]

    def counts(self, root: str, path: str, ages: Ages) -> dict[str, int]:
        """How many of a state's partitions have each status."""
        return dict(self._rows(_status_counts, *ages, self._namespace, root, path))

    def heads(
        self,
        root: str,
        path: str,
        ages: Ages,
        status: str | None,
        after: str | None,
        limit: int,
    ) -> list[tuple[str, str, int, int]]:
        """Partition, status, revision and commit time of the next heads with a status."""
        filters = [given for given in (after, status) if given is not None]
        parameters = *ages, self._namespace, root, path, *filters, limit
        rows = self._rows(_head_page, *parameters, variant=(after is not None, status is not None))
        return typed(rows, list[tuple[str, str, int, int]])

    def damage(self) -> Iterator[str]:
        """What is wrong with the file, and the rows that no method of `Reader` would return."""
        if self._sqlite:
            found = self._rows(_integrity_check)
            yield from (f"SQLite reports: {line}" for (line,) in found if line != "ok")
        for root, path, partition, revision in self._rows(_heads_without_record, self._namespace):
            yield f"{describe((root, path, partition))}: its head, revision {revision}, is missing"
        for (number,) in self._rows(_records_without_head, *self._ids, self._namespace):
            yield f"position {number % NAMESPACE_SPAN}: the record belongs to no partition"


def _cell_lengths(d: Dialect) -> str:
    return (
        "SELECT length(value) FROM statesman_cells WHERE namespace = ? AND key > ? "
        "ORDER BY key LIMIT ?"
    )


def _sqlite_size(d: Dialect) -> str:
    return "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


def _postgres_size(d: Dialect) -> str:
    tables = "namespaces", "heads", "records", "cells"
    return "SELECT " + " + ".join(f"pg_total_relation_size('statesman_{t}')" for t in tables)


def _record_count(d: Dialect) -> str:
    return "SELECT COUNT(*) FROM statesman_records WHERE id > ? AND id <= ?"


def _next_path(d: Dialect) -> str:
    return "SELECT MIN(path) FROM statesman_heads WHERE namespace = ? AND root = ? AND path > ?"


def _heads_of_state(d: Dialect) -> str:
    """Those that are not gone. It takes `Ages`, and the namespace, root and path."""
    return (
        f"FROM statesman_heads h {revisions(d)} "
        "CROSS JOIN (SELECT CAST(? AS bigint) AS now, CAST(? AS bigint) AS fresh_for, "
        "CAST(? AS bigint) AS kept_for) AS given "
        "WHERE h.namespace = ? AND h.root = ? AND h.path = ? "
        f"AND {is_there_sql('given.kept_for', 'given.now')}"
    )


def _status_counts(d: Dialect) -> str:
    return f"SELECT {_STATUS}, COUNT(*) {_heads_of_state(d)} GROUP BY 1"


def _head_page(d: Dialect, resumes: bool, one_status: bool) -> str:
    sql = f"SELECT h.partition, {_STATUS}, h.revision, r.committed_at {_heads_of_state(d)}"
    if resumes:
        sql += " AND h.partition > ?"
    if one_status:
        sql += f" AND {_STATUS} = ?"
    return f"{sql} ORDER BY h.partition LIMIT ?"


def _integrity_check(d: Dialect) -> str:
    return "PRAGMA integrity_check(10)"


def _heads_without_record(d: Dialect) -> str:
    return (
        "SELECT root, path, partition, revision FROM statesman_heads h WHERE namespace = ? "
        "AND NOT EXISTS (SELECT 1 FROM statesman_records r "
        "WHERE r.head = h.id AND r.revision = h.revision) LIMIT 100"
    )


def _records_without_head(d: Dialect) -> str:
    return (
        "SELECT id FROM statesman_records r WHERE id > ? AND id <= ? AND NOT EXISTS "
        "(SELECT 1 FROM statesman_heads h WHERE h.id = r.head AND h.namespace = ?) LIMIT 100"
    )

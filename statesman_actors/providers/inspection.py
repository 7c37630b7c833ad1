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
from .sql.queries import INLINE_BYTES, revisions
from .sql.reader import SqlReader, bounds
from .sqlite.connection import SQLiteConnection

GLANCE = 200
"""The characters of a value in a `Glance`."""

_STATUS = status_at_sql("given.fresh_for", "given.now")
_IN_SPAN = "h.namespace = ? AND h.root = ? AND h.path = ? AND h.partition >= ? AND h.partition < ?"


class Ages(NamedTuple):
    """A moment, and a state's policies that decide what its heads are then."""

    now: int
    fresh_for: int
    kept_for: int


class Span(NamedTuple):
    """The partitions of a state with `low <= name < high`."""

    root: str
    path: str
    low: str
    high: str


class Glance(NamedTuple):
    """A record as a row of a list. `start` is how its value begins, unless that is large."""

    partition: str
    status: str
    revision: int
    time: int
    size: int
    error: str | None
    start: str | None


class Usage(NamedTuple):
    """Stored records, and the bytes of their values, faults and metadata."""

    records: int = 0
    bytes: int = 0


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
        self._ids = tx.ids

    @classmethod
    def of(cls, tx: Reader) -> Inspector | None:
        return cls(tx) if isinstance(tx, SqlReader) else None

    def size(self) -> int:
        """Bytes that all namespaces take, indexes included."""
        return int(self._rows(_sqlite_size if self._sqlite else _postgres_size)[0][0])

    def paths(self, root: str) -> list[str]:
        """The states of a root that have records, whether or not it still declares them."""
        found = [""]
        while path := self._rows(_next_path, self._namespace, root, found[-1])[0][0]:
            found.append(typed(path, str))
        return found[1:]

    def span(
        self, root: str, path: str, prefix: str, after: str | None, rows: int
    ) -> tuple[Span, str | None]:
        """The next `rows` partitions with a prefix, and the last of them if more may follow."""
        span = Span(root, path, *bounds(prefix, after))
        found = typed(self._rows(_nth_name, self._namespace, *span, rows - 1), list[tuple[str]])
        for (last,) in found:
            return span._replace(high=bounds("", last)[0]), last
        return span, None

    def counts(self, span: Span, ages: Ages) -> dict[str, int]:
        """How many of the partitions have each status."""
        return dict(self._rows(_status_counts, *ages, self._namespace, *span))

    def heads(self, span: Span, ages: Ages, status: str | None, limit: int) -> list[Glance]:
        """The first heads with a status."""
        wanted = () if status is None else (status,)
        parameters = *ages, self._namespace, *span, *wanted, limit
        return typed(self._rows(_head_page, *parameters, variant=(bool(wanted),)), list[Glance])

    def usage(self, after: int, upto: int, rows: int) -> tuple[dict[tuple[str, str], Usage], int]:
        """What the next `rows` records take by root and path, and the position of the last."""
        found = self._rows(_usage, *self._ids(after, upto), rows, variant=(self._sqlite,))
        by_state = {(root, path): Usage(int(n), int(size)) for root, path, n, size, _ in found}
        return by_state, max((row[-1] % NAMESPACE_SPAN for row in found), default=upto)

    def damage(self) -> Iterator[str]:
        """What is wrong with the file, and the rows that no method of `Reader` would return."""
        if self._sqlite:
            found = self._rows(_integrity_check)
            yield from (f"SQLite reports: {line}" for (line,) in found if line != "ok")
        for root, path, partition, revision in self._rows(_heads_without_record, self._namespace):
            yield f"{describe((root, path, partition))}: its head, revision {revision}, is missing"
        every = self._ids(0, NAMESPACE_SPAN)
        for (number,) in self._rows(_records_without_head, *every, self._namespace):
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


def _next_path(d: Dialect) -> str:
    return "SELECT MIN(path) FROM statesman_heads WHERE namespace = ? AND root = ? AND path > ?"


def _nth_name(d: Dialect) -> str:
    return (
        f"SELECT h.partition FROM statesman_heads h WHERE {_IN_SPAN} "
        "ORDER BY h.partition LIMIT 1 OFFSET ?"
    )


def _heads_of_state(d: Dialect) -> str:
    """Those that are not gone. It takes `Ages`, the namespace and a `Span`."""
    return (
        f"FROM statesman_heads h {revisions(d)} "
        "CROSS JOIN (SELECT CAST(? AS bigint) AS now, CAST(? AS bigint) AS fresh_for, "
        "CAST(? AS bigint) AS kept_for) AS given "
        f"WHERE {_IN_SPAN} AND {is_there_sql('given.kept_for', 'given.now')}"
    )


def _status_counts(d: Dialect) -> str:
    return f"SELECT {_STATUS}, COUNT(*) {_heads_of_state(d)} GROUP BY 1"


def _head_page(d: Dialect, one_status: bool) -> str:
    start = f"CASE WHEN r.size <= {INLINE_BYTES} THEN substr(r.value, 1, {GLANCE}) END"
    columns = f"h.partition, {_STATUS}, h.revision, r.committed_at, r.size, r.error, {start}"
    wanted = f" AND {_STATUS} = ?" if one_status else ""
    return f"SELECT {columns} {_heads_of_state(d)}{wanted} ORDER BY h.partition LIMIT ?"


def _usage(d: Dialect, sqlite: bool) -> str:
    length = "length(CAST({} AS BLOB))" if sqlite else "octet_length({})"
    notes = " + ".join(f"COALESCE({length.format(name)}, 0)" for name in ("error", "metadata"))
    return (
        "SELECT h.root, h.path, COUNT(*), SUM(r.bytes), MAX(r.id) FROM "
        f"(SELECT id, head, size + {notes} AS bytes FROM statesman_records "
        "WHERE id > ? AND id <= ? ORDER BY id LIMIT ?) AS r "
        f"{d.look_up('statesman_heads', 'h', 'h.id = r.head')} GROUP BY h.root, h.path"
    )


def _integrity_check(d: Dialect) -> str:
    return "PRAGMA integrity_check(10)"


def _heads_without_record(d: Dialect) -> str:
    return (
        "SELECT h.root, h.path, h.partition, h.revision FROM statesman_heads h "
        f"{revisions(d, optional=True)} WHERE h.namespace = ? AND r.id IS NULL LIMIT 100"
    )


def _records_without_head(d: Dialect) -> str:
    head = d.look_up("statesman_heads", "h", "h.id = r.head", optional=True)
    return (
        f"SELECT r.id FROM statesman_records r {head} "
        "WHERE r.id > ? AND r.id <= ? AND (h.id IS NULL OR h.namespace <> ?) LIMIT 100"
    )

"""The provider primitives in SQL that SQLite and PostgreSQL both run.

Each takes a constant number of statements, with one JSON parameter in and one JSON row out,
because a thread has to win the GIL back after every row. CROSS JOIN fixes the join order,
and its ON clause holds what to look up in an index: see `Connection.execute`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from ..._model.errors import ProviderError
from ..._model.records import ERASED, Address, Cell, Extent, Record, Stamp, Tip
from ..protocol import PAGE_BYTES, Field, Pairs, Reader, Writer
from . import damage
from .connection import NAMESPACE_SPAN, Columns, Connection

_INLINE_BYTES = 16 * 1024  # larger values are fetched as rows of their own
_BULKY_BYTES = 64 * 1024  # a larger value costs more inside JSON than in a statement of its own
_ROWS = 4096  # per statement, which bounds the size of its JSON
_INPUT_BYTES = 64 * 1024 * 1024  # per statement, unless one row is larger
_PAST_ALL = "\U0010ffff" * 257  # sorts after any text of 1,024 bytes

_ADDRESS: Columns = (("root", str), ("path", str), ("partition", str))
_PAIR: Columns = (*_ADDRESS, ("number", int))
_HEAD: Columns = (*_ADDRESS, ("revision", int), ("due", int))
_CELL: Columns = (("key", str), ("value", str), ("expires", int))
_CONTENT: Columns = (  # the fields of Record, between `address` and `position`
    ("revision", int),
    ("operation", int),
    ("committed_at", int),
    ("earlier_bytes", int),
    ("size", int),
    ("value", str),
    ("version", int),
    ("fresh_until", int),
    ("due", int),
    ("flags", int),
    ("error", str),
    ("metadata", str),
)
_PLACE: Columns = (("position", int), ("rest", int), ("commit_id", int), ("skew", int))
_RECORD: Columns = (*_ADDRESS, *_CONTENT, *_PLACE)
_NAMES = ", ".join(name for name, _ in _CONTENT)


def _qualified(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name, _ in _CONTENT)


_POSITION = f"r.id % {NAMESPACE_SPAN}"
_SMALL_VALUE = f"CASE WHEN r.size <= {_INLINE_BYTES} THEN r.value END AS value"
_SELECT_RECORD = (
    f"SELECT h.root, h.path, h.partition, {_qualified('r').replace('r.value', _SMALL_VALUE)}, "
    f"{_POSITION} AS position, r.rest, r.commit_id, r.skew AS skew"
)
_SELECT_EXTENT = "SELECT h.root, h.path, h.partition, h.revision, r.earlier_bytes, r.size"
_RECORD_OUT = f"{{address}}, {_NAMES}, position, rest, commit_id, skew"
_EXTENT_OUT = "{address}, revision, earlier_bytes, size"
_INPUT_HEADS = (
    "FROM input i CROSS JOIN statesman_heads h "
    "ON (h.namespace = ? AND h.root = i.root AND h.path = i.path AND h.partition = i.partition)"
)
_INSERT_RECORDS = (
    f"INSERT INTO statesman_records (id, head, {_NAMES}, rest, commit_id, skew) "
    f"SELECT ? + i.position, h.id, {_qualified('i')}, i.rest, i.commit_id, i.skew {_INPUT_HEADS}"
)
_FIELDS: dict[Field, str] = {
    "position": _POSITION,
    "commit_end": f"{_POSITION} + r.rest",
    "time": "r.committed_at",
    "offset": "r.earlier_bytes",
}
SELECT_TIP = (
    "SELECT position, committed_at, last_session, since, token, claimed "
    "FROM statesman_namespaces WHERE id = ?"
)

_records = damage.decoder(list[Record])
_cells = damage.decoder(list[Cell])
_extents = damage.decoder(list[Extent])
_touches = damage.decoder(list[tuple[Extent, int]])
_located = damage.decoder(list[tuple[Address, int]])
_deadlines = damage.decoder(list[tuple[int, str]])


@cache
def _as_json(dialect: type[Connection], columns: str, select: str) -> str:
    array = dialect.json_array
    row = columns.format(address=f"{array}(root, path, partition)", array=array)
    rows = f"{dialect.json_aggregate}({array}({row}))"
    return f"SELECT COALESCE(CAST({rows} AS TEXT), '[]') FROM ({select}) AS found"


@cache
def _with_input(dialect: type[Connection], columns: Columns, sql: str) -> str:
    return f"WITH RECURSIVE input AS ({dialect.input(columns)}) {sql}"


def _revisions(test: str = "= h.revision", join: str = "CROSS") -> str:
    """Join those records of the head `h` whose revision passes a test."""
    return f"{join} JOIN statesman_records r ON (r.head = h.id AND r.revision {test})"


def _encoded(rows: Sequence[Any]) -> Iterator[str]:
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        text = msgspec.json.encode(part)
        if len(text) <= _INPUT_BYTES or len(part) == 1:
            yield text.decode()
        else:
            del text
            yield from _encoded(part[: len(part) // 2])
            yield from _encoded(part[len(part) // 2 :])


def _flat(pairs: Pairs) -> list[tuple[str, str, str, int]]:
    return [(*address, number) for address, number in pairs]


class SqlReader(Reader):
    def __init__(self, connection: Connection, namespace: int) -> None:
        self._connection = connection
        self._namespace = namespace
        self._base = namespace * NAMESPACE_SPAN

    def tip(self) -> Tip:
        return damage.typed(self._execute(SELECT_TIP, (self._namespace,)), tuple[Tip])[0]

    def heads(self, known: Pairs) -> list[Record]:
        # A head whose record is missing gives a row of nulls, which does not decode.
        return self._fetch(f"{_revisions(join='LEFT')} WHERE h.revision <> i.number", known)

    def records(self, wanted: Pairs) -> list[Record]:
        return self._fetch(_revisions("= i.number"), wanted)

    def log(
        self,
        after: int,
        upto: int,
        limit: int,
        root: str | None = None,
        paths: Collection[str] | None = None,
    ) -> list[Record]:
        where, parameters = "", []
        if root is not None:
            where, parameters = " AND h.root = ?", [root]
        if paths is not None:
            where += f" AND h.path IN ({', '.join('?' * len(paths)) or 'NULL'})"
            parameters += paths
        select = (
            f"{_SELECT_RECORD} FROM statesman_records r CROSS JOIN statesman_heads h "
            f"ON (h.id = r.head) WHERE r.id > ? AND r.id <= ?{where} ORDER BY r.id LIMIT ?"
        )
        span = self._id(after), self._id(upto)
        page = _records(self._json(_RECORD_OUT, select, *span, *parameters, limit))
        page.sort(key=attrgetter("position"))
        size = 0
        for count, record in enumerate(page, 1):
            size += record.size
            if size >= PAGE_BYTES:
                return self._with_large_values(page[:count])
        return self._with_large_values(page)

    def stamp(self, after: int) -> Stamp | None:
        rows = self._execute(
            f"SELECT {_POSITION}, {_FIELDS['commit_end']}, r.committed_at, r.commit_id, r.skew "
            "FROM statesman_records r WHERE r.id > ? AND r.id <= ? ORDER BY r.id LIMIT 1",
            (self._id(after), self._id(NAMESPACE_SPAN)),
        )
        return damage.typed(rows[0], Stamp) if rows else None

    def touched(self, after: int, upto: int, root: str) -> list[tuple[Extent, int]]:
        select = (
            # Grouping by the bare column would tempt a planner to walk the whole index on it.
            f"{_SELECT_EXTENT}, t.latest FROM (SELECT head + 0 AS head, MAX(revision) AS latest "
            "FROM statesman_records WHERE id > ? AND id <= ? GROUP BY 1) AS t "
            f"CROSS JOIN statesman_heads h ON (h.id = t.head) {_revisions()} WHERE h.root = ?"
        )
        out = f"{{array}}({_EXTENT_OUT}), latest"
        return _touches(self._json(out, select, self._id(after), self._id(upto), root))

    def locate(self, field: Field, limits: Pairs) -> dict[Address, int]:
        middle = "(s.low + s.high + 1) / 2"
        within = f"r.id IS NULL OR {_FIELDS[field]} <= s.number"
        search = (
            ", search(head, number, low, high) AS ("
            "SELECT h.id, i.number, CAST(0 AS BIGINT), h.revision "
            f"{_INPUT_HEADS} UNION ALL "
            f"SELECT s.head, s.number, CASE WHEN {within} THEN {middle} ELSE s.low END, "
            f"CASE WHEN {within} THEN s.high ELSE {middle} - 1 END FROM search s "
            f"LEFT JOIN statesman_records r ON (r.head = s.head AND r.revision = {middle}) "
            "WHERE s.low < s.high) "
        )
        select = (
            "SELECT h.root, h.path, h.partition, s.low FROM search s CROSS JOIN statesman_heads h "
            "ON (h.id = s.head) WHERE s.low = s.high"
        )
        sql = search + _as_json(type(self._connection), "{address}, low", select)
        found = dict.fromkeys((address for address, _ in limits), 0)
        for (text,) in self._over(_PAIR, _flat(limits), sql, self._namespace):
            found.update(_located(text))
        return found

    def partitions(
        self, root: str, path: str, prefix: str, after: str | None, limit: int
    ) -> list[Extent]:
        select = (
            f"{_SELECT_EXTENT} FROM statesman_heads h {_revisions()} "
            "WHERE h.namespace = ? AND h.root = ? AND h.path = ? "
            "AND h.partition >= ? AND h.partition < ? ORDER BY h.partition LIMIT ?"
        )
        state = self._namespace, root, path
        return sorted(
            _extents(self._json(_EXTENT_OUT, select, *state, *_span(prefix, after), limit))
        )

    def due(
        self, root: str, path: str, after: tuple[int, str], limit: int
    ) -> list[tuple[int, str]]:
        select = (
            "SELECT due, partition FROM statesman_heads "
            "WHERE namespace = ? AND root = ? AND path = ? AND due IS NOT NULL "
            "AND (due, partition) > (?, ?) ORDER BY due, partition LIMIT ?"
        )
        state = self._namespace, root, path
        return sorted(_deadlines(self._json("due, partition", select, *state, *after, limit)))

    def cells(self, keys: Sequence[str]) -> list[Cell]:
        select = (
            "SELECT c.key, c.value, c.expires FROM input i CROSS JOIN statesman_cells c "
            "ON (c.namespace = ? AND c.key = i.key)"
        )
        sql = _as_json(type(self._connection), "key, value, expires", select)
        rows = self._over(_CELL[:1], [(key,) for key in keys], sql, self._namespace)
        return [cell for (text,) in rows for cell in _cells(text)]

    def scan(self, prefix: str, after: str | None, limit: int) -> list[Cell]:
        select = (
            "SELECT key, value, expires FROM statesman_cells "
            "WHERE namespace = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?"
        )
        bounds = _span(prefix, after)
        return sorted(
            _cells(self._json("key, value, expires", select, self._namespace, *bounds, limit))
        )

    def _execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters)
        except ProviderError as error:
            damage.explain(error)
            raise

    def _id(self, position: int) -> int:
        return self._base + min(position, NAMESPACE_SPAN - 1)

    def _json(self, columns: str, select: str, *parameters: object) -> str:
        sql = _as_json(type(self._connection), columns, select)
        text: str = self._execute(sql, parameters)[0][0]
        return text

    def _over(
        self, columns: Columns, rows: Sequence[Any], sql: str, *parameters: object
    ) -> list[Any]:
        """Run `sql` with `rows` as the table `input`."""
        sql, found = _with_input(type(self._connection), columns, sql), []
        for text in _encoded(rows):
            found += self._execute(sql, (text, *parameters))
        return found

    def _fetch(self, join: str, pairs: Pairs) -> list[Record]:
        select = f"{_SELECT_RECORD} {_INPUT_HEADS} {join}"
        sql = _as_json(type(self._connection), _RECORD_OUT, select)
        rows = self._over(_PAIR, _flat(pairs), sql, self._namespace)
        return self._with_large_values([record for (text,) in rows for record in _records(text)])

    def _with_large_values(self, records: list[Record]) -> list[Record]:
        ids = {(self._base + r.position,) for r in records if r.size > _INLINE_BYTES}
        if ids:
            sql = (
                "SELECT r.id, r.value FROM input i CROSS JOIN statesman_records r ON (r.id = i.id)"
            )
            rows = self._over((("id", int),), list(ids), sql)
            values = dict(damage.typed(rows, list[tuple[int, str | None]]))
            for record in records:
                record.value = values.get(self._base + record.position, record.value)
        return records


class SqlWriter(SqlReader, Writer):
    def __init__(
        self, connection: Connection, namespace: int, tip: Tip | None, *, may_keep_lock: bool
    ) -> None:
        super().__init__(connection, namespace)
        self._tip = tip
        self._may_keep_lock = may_keep_lock
        self.lock_kept = self.wrote = self.blanked = False

    def keep_lock(self) -> bool:
        self.lock_kept = self._may_keep_lock
        return self.lock_kept

    def tip(self) -> Tip:
        return super().tip() if self._tip is None else self._tip

    def set_tip(self, tip: Tip) -> None:
        self.wrote, self._tip = True, tip
        self._connection.change(
            "UPDATE statesman_namespaces SET position = ?, committed_at = ?, last_session = ?, "
            "since = ?, token = ?, claimed = ? WHERE id = ?",
            (*tip, self._namespace),
        )

    def append(self, records: Sequence[Record]) -> None:
        heads = {record.address: record for record in records}
        self._change(
            _HEAD,
            [(*address, head.revision, head.pending_due) for address, head in heads.items()],
            "INSERT INTO statesman_heads (namespace, root, path, partition, revision, due) "
            "SELECT ?, root, path, partition, revision, due FROM input WHERE TRUE "
            "ON CONFLICT (namespace, root, path, partition) "
            "DO UPDATE SET revision = excluded.revision, due = excluded.due",
            self._namespace,
        )
        bulky = [record for record in records if record.size > _BULKY_BYTES]
        if bulky:
            records = [replace(r, value=None) if r.size > _BULKY_BYTES else r for r in records]
        self._change(
            _RECORD,
            [record.address + astuple(record)[1:] for record in records],
            _INSERT_RECORDS,
            self._base,
            self._namespace,
        )
        for record in bulky:
            self._connection.change(
                "UPDATE statesman_records SET value = ? WHERE id = ?",
                (record.value, self._base + record.position),
            )

    def trim(self, first_kept: Pairs) -> int:
        pairs = _flat(first_kept)
        newest = f"SELECT MAX({_POSITION}) {_INPUT_HEADS} {_revisions('= i.number - 1')}"
        highest = max(
            (p or 0 for (p,) in self._over(_PAIR, pairs, newest, self._namespace)), default=0
        )
        if highest:
            doomed = f"SELECT r.id {_INPUT_HEADS} {_revisions('< i.number')}"
            sql = f"DELETE FROM statesman_records WHERE id {self._connection.among.format(doomed)}"
            self._change(_PAIR, pairs, sql, self._namespace)
        return highest

    def blank(self, address: Address) -> None:
        self.blanked = True
        head = f"(SELECT h.id {_INPUT_HEADS})"
        for sql in (
            f"UPDATE statesman_heads SET due = NULL WHERE id = {head}",
            f"UPDATE statesman_records SET operation = {ERASED}, size = 0, value = NULL, "
            "version = 1, fresh_until = NULL, due = NULL, flags = 0, error = NULL, "
            f"metadata = NULL WHERE head = {head}",
        ):
            self._change(_ADDRESS, [address], sql, self._namespace)

    def put(self, cells: Sequence[Cell]) -> None:
        self._change(
            _CELL,
            [cell for cell in cells if cell.value is not None],
            "INSERT INTO statesman_cells (namespace, key, value, expires) "
            "SELECT ?, key, value, expires FROM input WHERE TRUE ON CONFLICT (namespace, key) "
            "DO UPDATE SET value = excluded.value, expires = excluded.expires",
            self._namespace,
        )
        self._change(
            _CELL[:1],
            [(cell.key,) for cell in cells if cell.value is None],
            f"DELETE FROM statesman_cells WHERE {self._connection.cell_in_input}",
            self._namespace,
        )

    def expire(self, now: int, limit: int) -> int:
        select = (
            "SELECT key FROM statesman_cells WHERE namespace = ? AND expires IS NOT NULL "
            "AND expires < ? ORDER BY expires LIMIT ?"
        )
        expired = _cells(self._json("key, NULL", select, self._namespace, now, limit))
        self.put(expired)
        return len(expired)

    def _change(self, columns: Columns, rows: Sequence[Any], sql: str, *parameters: object) -> None:
        for text in _encoded(rows):
            self.wrote = True
            self._connection.change(
                _with_input(type(self._connection), columns, sql), (text, *parameters)
            )


def _span(prefix: str, after: str | None) -> tuple[str, str]:
    """Bounds for the text that starts with `prefix` and sorts after `after`. None holds NUL."""
    return prefix if after is None else max(prefix, after + "\x01"), prefix + _PAST_ALL

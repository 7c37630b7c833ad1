"""The text of every query behind the provider protocol, for SQLite and PostgreSQL alike.

A query is a function of the dialect, and `build` runs it once. Its placeholders are `?`.

A thread has to win the GIL back after every row. So a batch goes in whole, as the first parameters,
and is the table `input`. Many rows come out as one row of JSON.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache

from ..._model.flags import FIRST
from ..._model.keys import REMOVED
from ..._model.records import DELETED, ERASED
from ..protocol import Field
from .connection import NAMESPACE_SPAN, Columns, Dialect

Query = Callable[..., str]
"""It takes the dialect, and whatever else changes its text."""

INLINE_BYTES = 16 * 1024
"""A larger value is left out of the JSON, and fetched by `large_values`."""

SELECT_TIP = (
    "SELECT position, committed_at, last_session, since, token, claimed "
    "FROM statesman_namespaces WHERE id = ?"
)

_ADDRESS: Columns = (("root", str), ("path", str), ("partition", str))
PAIR: Columns = (*_ADDRESS, ("number", int))
HEAD: Columns = (*_ADDRESS, ("revision", int), ("due", int))
CELL: Columns = (("key", str), ("value", str), ("expires", int))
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
RECORD: Columns = (*_ADDRESS, *_CONTENT, *_PLACE, ("fired", str), ("value_at", int))

_CONTENT_NAMES = ", ".join(name for name, _ in _CONTENT)
_POSITION = f"r.id % {NAMESPACE_SPAN}"
_FIELDS: dict[Field, str] = {
    "position": _POSITION,
    "commit_end": f"{_POSITION} + r.rest",
    "time": "r.committed_at",
    "offset": "r.earlier_bytes",
}
# The value of a larger cell is left out of the JSON, and fetched by `large_cell`.
_SMALL_CELL = f"CASE WHEN length(c.value) <= {16 * INLINE_BYTES} THEN c.value END AS value"
_SELECT_EXTENT = "SELECT h.root, h.path, h.partition, h.revision, r.earlier_bytes, r.size"


@lru_cache(512)
def build(query: Query, d: type[Dialect], *variant: Hashable) -> str:
    return d.placeholders(query(d, *variant))


def tip(d: Dialect) -> str:
    return SELECT_TIP


def heads(d: Dialect) -> str:
    # A head whose record is missing gives a row of nulls, which is reported as damage.
    found = f"{_input_heads(d)} {revisions(d, optional=True)} WHERE h.revision <> i.number"
    # The second column says whether any partition has ever been removed.
    removed = f"(SELECT 1 FROM statesman_cells WHERE namespace = ? AND key = '{REMOVED}')"
    select = f"SELECT ({_records_as_json(d, found)}), {removed}"
    return _with_input(d, PAIR, select)


def rowless(d: Dialect) -> str:
    found = _input_heads(d, optional=True)
    select = f"SELECT i.root, i.path, i.partition, i.number {found} WHERE h.id IS NULL"
    return _with_input(d, PAIR, _as_json(d, f"{_address(d)}, number", select))


def records(d: Dialect) -> str:
    found = f"{_input_heads(d)} {revisions(d, '= i.number')}"
    return _with_input(d, PAIR, _records_as_json(d, found))


def large_values(d: Dialect) -> str:
    found = d.look_up("statesman_records", "r", "r.id = i.id")
    return _with_input(d, (("id", int),), f"SELECT r.id, r.value FROM input i {found}")


def log(d: Dialect, one_root: bool, path_count: int | None) -> str:
    where = "r.id > ? AND r.id <= ?"
    if one_root:
        where += " AND h.root = ?"
    if path_count is not None:
        where += f" AND h.path IN ({', '.join('?' * path_count) or 'NULL'})"
    found = f"FROM statesman_records r {_head(d, 'r.head')} WHERE {where} ORDER BY r.id LIMIT ?"
    return _records_as_json(d, found)


def stamp(d: Dialect) -> str:
    return (
        f"SELECT {_POSITION}, {_FIELDS['commit_end']}, r.committed_at, r.commit_id, r.skew "
        "FROM statesman_records r WHERE r.id > ? AND r.id <= ? ORDER BY r.id LIMIT 1"
    )


def touched(d: Dialect) -> str:
    select = (
        # Grouping by the bare column would tempt a planner to walk the whole index on it.
        f"{_SELECT_EXTENT}, t.latest FROM (SELECT head + 0 AS head, MAX(revision) AS latest "
        "FROM statesman_records WHERE id > ? AND id <= ? GROUP BY 1) AS t "
        f"{_head(d, 't.head')} {revisions(d)} WHERE h.root = ?"
    )
    return _as_json(d, f"{d.json_array}({_extent(d)}), latest", select)


def locate(d: Dialect, field: Field) -> str:
    """A binary search over the revisions of each head."""
    middle = "(s.low + s.high + 1) / 2"
    within = f"r.id IS NULL OR {_FIELDS[field]} <= s.number"
    at_middle = f"r.head = s.head AND r.revision = {middle}"
    search = (
        f"SELECT h.id, i.number, CAST(0 AS BIGINT), h.revision {_input_heads(d)} UNION ALL "
        f"SELECT s.head, s.number, CASE WHEN {within} THEN {middle} ELSE s.low END, "
        f"CASE WHEN {within} THEN s.high ELSE {middle} - 1 END FROM search s "
        f"{d.look_up('statesman_records', 'r', at_middle, optional=True)} WHERE s.low < s.high"
    )
    select = (
        f"SELECT h.root, h.path, h.partition, s.low FROM search s {_head(d, 's.head')} "
        "WHERE s.low = s.high"
    )
    found = _as_json(d, f"{_address(d)}, low", select)
    return _with_input(d, PAIR, f", search(head, number, low, high) AS ({search}) {found}")


def partitions(d: Dialect) -> str:
    select = (
        f"{_SELECT_EXTENT} FROM statesman_heads h {revisions(d)} "
        "WHERE h.namespace = ? AND h.root = ? AND h.path = ? "
        "AND h.partition >= ? AND h.partition < ? ORDER BY h.partition LIMIT ?"
    )
    return _as_json(d, _extent(d), select)


def due(d: Dialect) -> str:
    select = (
        "SELECT due, partition FROM statesman_heads "
        "WHERE namespace = ? AND root = ? AND path = ? AND due IS NOT NULL "
        "AND (due, partition) > (?, ?) ORDER BY due, partition LIMIT ?"
    )
    return _as_json(d, "due, partition", select)


def cells(d: Dialect) -> str:
    found = d.look_up("statesman_cells", "c", "c.namespace = ? AND c.key = i.key")
    select = f"SELECT c.key, {_SMALL_CELL}, c.expires FROM input i {found}"
    return _with_input(d, CELL[:1], _as_json(d, "key, value, expires", select))


def scan(d: Dialect) -> str:
    select = (
        f"SELECT key, {_SMALL_CELL}, expires FROM statesman_cells c "
        "WHERE namespace = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?"
    )
    return _as_json(d, "key, value, expires", select)


def between(d: Dialect) -> str:
    first = (
        "SELECT key FROM statesman_cells WHERE namespace = ? AND key > i.low AND key < i.high "
        "ORDER BY key LIMIT ?"
    )
    found = d.look_up("statesman_cells", "c", f"c.namespace = ? AND c.key {d.among.format(first)}")
    value = f"CASE WHEN length(c.value) <= {INLINE_BYTES} THEN c.value END AS value"
    select = f"SELECT c.key, {value}, c.expires FROM input i {found}"
    return _with_input(d, (("low", str), ("high", str)), _as_json(d, "key, value, expires", select))


def large_cell(d: Dialect) -> str:
    return "SELECT value FROM statesman_cells WHERE namespace = ? AND key = ?"


def expired_cells(d: Dialect) -> str:
    select = (
        "SELECT key FROM statesman_cells WHERE namespace = ? AND expires IS NOT NULL "
        "AND expires < ? ORDER BY expires LIMIT ?"
    )
    return _as_json(d, "key, NULL", select)


def last_to_trim(d: Dialect) -> str:
    select = f"SELECT MAX({_POSITION}) {_input_heads(d)} {revisions(d, '= i.number - 1')}"
    return _with_input(d, PAIR, select)


def set_tip(d: Dialect) -> str:
    return (
        "UPDATE statesman_namespaces SET position = ?, committed_at = ?, last_session = ?, "
        "since = ?, token = ?, claimed = ? WHERE id = ?"
    )


def put_heads(d: Dialect) -> str:
    return _with_input(d, HEAD, upsert_heads("SELECT ?, i.* FROM input i WHERE TRUE"))


def upsert_heads(select: str) -> str:
    """`select` gives the namespace, and then the columns of `HEAD`."""
    return (
        f"INSERT INTO statesman_heads (namespace, root, path, partition, revision, due) {select} "
        "ON CONFLICT (namespace, root, path, partition) "
        "DO UPDATE SET revision = excluded.revision, due = excluded.due"
    )


def insert_records(d: Dialect) -> str:
    return _with_input(d, RECORD, add_records("?", "i.committed_at", _input_heads(d)))


def add_records(after: str, time: str, found: str) -> str:
    """`found` has rows `i` of `RECORD` and their heads `h`. Their ids count on from `after`."""
    copied = [name for name, _ in RECORD[3:] if name not in ("position", "committed_at")]
    return (
        f"INSERT INTO statesman_records (id, head, committed_at, {', '.join(copied)}) "
        f"SELECT {after} + i.position, h.id, {time}, i.{', i.'.join(copied)} {found}"
    )


def set_value(d: Dialect) -> str:
    return "UPDATE statesman_records SET value = ? WHERE id = ?"


def trim(d: Dialect) -> str:
    old = f"SELECT r.id {_input_heads(d)} {revisions(d, '< i.number')}"
    return _with_input(d, PAIR, f"DELETE FROM statesman_records WHERE id {d.among.format(old)}")


def blank_head(d: Dialect) -> str:
    update = f"UPDATE statesman_heads SET due = NULL WHERE id = (SELECT h.id {_input_heads(d)})"
    return _with_input(d, _ADDRESS, update)


def blank_records(d: Dialect) -> str:
    update = (
        "UPDATE statesman_records SET size = 0, value = NULL, version = 1, fresh_until = NULL, "
        f"operation = CASE operation WHEN {DELETED} THEN {DELETED} ELSE {ERASED} END, "
        f"due = NULL, flags = flags & {FIRST}, error = NULL, metadata = NULL, fired = NULL, "
        f"value_at = NULL WHERE head = (SELECT h.id {_input_heads(d)})"
    )
    return _with_input(d, _ADDRESS, update)


def remove_records(d: Dialect) -> str:
    rows = f"SELECT r.id {_input_heads(d)} {revisions(d, '<= h.revision')}"
    delete = f"DELETE FROM statesman_records WHERE id {d.among.format(rows)}"
    return _with_input(d, _ADDRESS, delete)


def remove_heads(d: Dialect) -> str:
    rows = d.among.format(f"SELECT h.id {_input_heads(d)}")
    return _with_input(d, _ADDRESS, f"DELETE FROM statesman_heads WHERE id {rows}")


def put_cells(d: Dialect) -> str:
    return _with_input(d, CELL, upsert_cells("SELECT ?, i.* FROM input i WHERE TRUE"))


def upsert_cells(select: str) -> str:
    """`select` gives the namespace, and then the columns of `CELL`."""
    return (
        f"INSERT INTO statesman_cells AS old (namespace, key, value, expires) {select} "
        "ON CONFLICT (namespace, key) "
        "DO UPDATE SET value = excluded.value, expires = excluded.expires"
    )


def set_cell_value(d: Dialect) -> str:
    return "UPDATE statesman_cells SET value = ? WHERE namespace = ? AND key = ?"


def delete_cells(d: Dialect) -> str:
    return _with_input(d, CELL[:1], f"DELETE FROM statesman_cells WHERE {d.cell_in_input}")


def revisions(d: Dialect, test: str = "= h.revision", *, optional: bool = False) -> str:
    """Join those records `r` of the head `h` whose revision passes a test."""
    condition = f"r.head = h.id AND r.revision {test}"
    return d.look_up("statesman_records", "r", condition, optional=optional)


def head_at(d: Dialect | type[Dialect], namespace: str, *, optional: bool = False) -> str:
    """Join the head `h` of the address in the row `i`."""
    same = "h.root = i.root AND h.path = i.path AND h.partition = i.partition"
    condition = f"h.namespace = {namespace} AND {same}"
    return d.look_up("statesman_heads", "h", condition, optional=optional)


def _head(d: Dialect, head_id: str) -> str:
    return d.look_up("statesman_heads", "h", f"h.id = {head_id}")


def _input_heads(d: Dialect, *, optional: bool = False) -> str:
    """Each address `i` of the input with its head `h`. It takes the namespace."""
    return f"FROM input i {head_at(d, '?', optional=optional)}"


def _with_input(d: Dialect, columns: Columns, sql: str) -> str:
    return f"WITH RECURSIVE input AS ({d.input(columns)}) {sql}"


def _as_json(d: Dialect, columns: str, select: str) -> str:
    rows = f"{d.json_aggregate}({d.json_array}({columns}))"
    return f"SELECT COALESCE(CAST({rows} AS TEXT), '[]') FROM ({select}) AS found"


def _records_as_json(d: Dialect, found: str) -> str:
    """`found` is the rest of a SELECT, from its FROM on, with records `r` and their heads `h`."""
    small_value = f"CASE WHEN r.size <= {INLINE_BYTES} THEN r.value END AS value"
    select = (
        f"SELECT h.root, h.path, h.partition, {_content_of('r').replace('r.value', small_value)}, "
        f"{_POSITION} AS position, r.rest, r.commit_id, r.skew AS skew, r.fired AS fired, "
        f"r.value_at AS value_at {found}"
    )
    rest = "position, rest, commit_id, skew, fired, value_at"
    return _as_json(d, f"{_address(d)}, {_CONTENT_NAMES}, {rest}", select)


def _content_of(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name, _ in _CONTENT)


def _address(d: Dialect) -> str:
    return f"{d.json_array}(root, path, partition)"


def _extent(d: Dialect) -> str:
    return f"{_address(d)}, revision, earlier_bytes, size"

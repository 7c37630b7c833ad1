"""The SQLite tables, and the migrations that lead to them.

A change to the tables is a new function in `_MIGRATIONS` and a higher `FORMAT`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._model.keys import SENSITIVE, SEPARATOR
from ..._model.records import OPERATIONS, VOID
from ..sql.connection import FORMAT, NAMESPACE_SPAN

if TYPE_CHECKING:
    from sqlite_utils import Database


def version(connection: sqlite3.Connection) -> int:
    """The format of the tables, or 0 if there are none."""
    db = _database(connection)
    if not db["statesman_format"].exists():
        return 0
    for row in db["statesman_format"].rows:
        return int(row["version"])
    raise sqlite3.DatabaseError("statesman_format is empty, so the ledger is damaged")


def create(connection: sqlite3.Connection, namespace: str) -> int:
    """Under the write lock, bring the tables up to date and add a namespace. Returns its id."""
    db = _database(connection)
    for migrate in _MIGRATIONS[version(connection) :]:
        migrate(db)
    db.table("statesman_format").update(1, {"version": FORMAT})
    namespaces = db.table("statesman_namespaces")
    for row in namespaces.rows_where("name = ?", [namespace]):
        return int(row["id"])
    number = db.execute("SELECT COALESCE(MAX(id) + 1, 0) FROM statesman_namespaces").fetchone()[0]
    namespaces.insert({"id": number, "name": namespace})
    return int(number)


def _database(connection: sqlite3.Connection) -> Database:
    from sqlite_utils import Database  # slow to import, and only this provider needs it

    return Database(connection, execute_plugins=False, recursive_triggers=False)


def _format_1(db: Database) -> None:
    def create(
        name: str, required: dict[str, type], optional: dict[str, type], **more: object
    ) -> None:
        columns = {"id": int, **required, **optional}
        db.table(name).create(columns, pk="id", not_null=set(required), **more)  # type: ignore[arg-type]

    def integers(names: str) -> dict[str, type]:
        return dict.fromkeys(names.split(), int)

    tip = integers("position committed_at session since token claimed")
    create("statesman_format", integers("version scrubs"), {})
    create("statesman_namespaces", {"name": str, **tip}, {}, defaults=dict.fromkeys(tip, 0))
    create(
        "statesman_heads",
        {"namespace": int, "root": str, "path": str, "partition": str, "revision": int},
        {"due": int},
    )
    create(
        "statesman_records",
        integers("head revision operation committed_at earlier_bytes size version flags")
        | integers("rest commit_id"),
        {"fresh_until": int, "due": int, "error": str, "metadata": str, "value": str},
    )
    create("statesman_cells", {"namespace": int, "key": str}, {"expires": int, "value": str})
    db.table("statesman_format").insert({"id": 1, "version": 1, "scrubs": 0})
    for table, columns in {
        "statesman_namespaces": ["name"],
        "statesman_heads": ["namespace", "root", "path", "partition"],
        "statesman_records": ["head", "revision"],
        "statesman_cells": ["namespace", "key"],
    }.items():
        db.table(table).create_index(columns, f"{table}_key", unique=True)
    db.execute(
        "CREATE INDEX statesman_heads_due ON statesman_heads "
        "(namespace, root, path, due, partition) WHERE due IS NOT NULL"
    )
    db.execute(
        "CREATE INDEX statesman_cells_expires ON statesman_cells "
        "(namespace, expires) WHERE expires IS NOT NULL"
    )
    db.create_view("statesman_current", _CURRENT)


_OPERATION = " ".join(f"WHEN {code} THEN '{name}'" for code, name in enumerate(OPERATIONS))
_NEXT = f"|| char({ord(SEPARATOR)}) ||"
_CURRENT = f"""
SELECT n.name AS namespace, h.root, h.path, NULLIF(h.partition, '') AS partition, h.revision,
  r.id % {NAMESPACE_SPAN} AS position,
  CASE WHEN r.error IS NOT NULL THEN 'faulted' WHEN r.flags & {VOID} THEN 'invalidated'
    WHEN r.size = 0 THEN 'cleared' WHEN r.fresh_until / 1e6 < strftime('%s', 'now') + 0 THEN 'stale'
    ELSE 'ready' END AS status,
  CASE r.operation {_OPERATION} END AS operation,
  strftime('%Y-%m-%dT%H:%M:%fZ', r.committed_at / 1e6, 'unixepoch') AS committed_at,
  strftime('%Y-%m-%dT%H:%M:%fZ', r.fresh_until / 1e6, 'unixepoch') AS fresh_until,
  CASE WHEN c.key IS NULL THEN r.value END AS value,
  CASE WHEN c.key IS NULL THEN r.error ELSE json_remove(r.error, '$.message') END AS error,
  r.metadata
FROM statesman_heads h
JOIN statesman_namespaces n ON n.id = h.namespace
JOIN statesman_records r ON r.head = h.id AND r.revision = h.revision
LEFT JOIN statesman_cells c
  ON c.namespace = h.namespace AND c.key = '{SENSITIVE}' {_NEXT} h.root {_NEXT} h.path
"""

_MIGRATIONS: list[Callable[[Database], None]] = [_format_1]

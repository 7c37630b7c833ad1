"""The SQLite tables, and the migrations that lead to them.

A change to the tables is a new function in `_MIGRATIONS` and a higher `FORMAT`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..sql.connection import FORMAT
from ..sql.format_2 import FORMAT_2
from .view import CURRENT

if TYPE_CHECKING:
    from sqlite_utils import Database


def version(connection: sqlite3.Connection) -> int:
    """The format of the tables, or 0 if there are none."""
    table = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'statesman_format'"
    if not connection.execute(table).fetchall():
        return 0
    for (found,) in connection.execute("SELECT version FROM statesman_format").fetchall():
        return int(found)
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
    from sqlite_utils import Database  # slow to import, and needed only to create something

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


def _format_2(db: Database) -> None:
    db.execute("DROP VIEW IF EXISTS statesman_current")
    for statement in FORMAT_2:
        db.execute(statement)
    db.execute(f"CREATE VIEW statesman_current AS {CURRENT}")


_MIGRATIONS: list[Callable[[Database], None]] = [_format_1, _format_2]

"""SQL from outside the library, on either database."""

import contextlib
import sqlite3

from tests.postgres_cluster import sql


def query(storage, statement):
    """Run and commit one statement, and return its rows."""
    if storage.kind == "postgres":
        return sql(storage.location, statement)
    with contextlib.closing(sqlite3.connect(storage.location)) as connection, connection:
        return connection.execute(statement).fetchall()

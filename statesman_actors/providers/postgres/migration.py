"""Getting the tables to oneself for a migration, while other processes are using them.

A request for an exclusive lock holds up everyone who comes after it. So it is not made while a
long transaction is in the way, and it is soon given up. The waits that can close a circle add up
to less than the server's default `deadlock_timeout`, so nobody is picked as a deadlock's victim.
"""

import time

from ..._model.errors import ProviderError
from ..protocol import Busy
from ..sql.connection import FORMAT, Connection

_TABLES = [f"statesman_{name}" for name in ("format", "namespaces", "heads", "records", "cells")]
_RELATIONS = ", ".join(f"to_regclass('{name}')" for name in [*_TABLES, "statesman_current"])
_OTHER_OWNERS = (
    "SELECT CAST(CAST(relowner AS regrole) AS text) FROM pg_class "
    f"WHERE oid IN ({_RELATIONS}) AND NOT pg_has_role(relowner, 'USAGE')"
)
_MAY_CREATE = "SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE')"
_USERS = (
    "SELECT virtualtransaction, COALESCE(pid, 0) FROM pg_locks "
    f"WHERE granted AND relation IN ({_RELATIONS}) AND pid IS DISTINCT FROM pg_backend_pid() "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_LONG_TRANSACTION = 1.0  # seconds


def make_way(connection: Connection, store: str) -> None:
    """Take the first locks, or raise `Busy`. The migration's statements take the rest."""
    _check_rights(connection, store)
    # This holds up no reader or writer. Autovacuum yields to it after `deadlock_timeout`.
    _wait_at_most(connection, 2000)
    connection.change(f"LOCK TABLE {', '.join(_TABLES)} IN SHARE UPDATE EXCLUSIVE MODE")
    _outlast_transactions(connection, store)
    # The order is that of the others: the view before its tables, and the tip before the rest.
    # The ALTER changes nothing. It locks the view alone, where LOCK would take its tables too.
    _wait_at_most(connection, 400)
    connection.change("ALTER VIEW IF EXISTS statesman_current ALTER COLUMN root DROP DEFAULT")
    connection.change("LOCK TABLE statesman_namespaces IN ACCESS EXCLUSIVE MODE")
    # A provider that has another table and waits for the tip lets go after `LOCK_ATTEMPT`.
    _wait_at_most(connection, 250)


def _check_rights(connection: Connection, store: str) -> None:
    if owners := connection.execute(_OTHER_OWNERS):
        obstacle = f"its tables belong to the role {owners[0][0]}"
    elif not connection.execute(_MAY_CREATE):
        obstacle = "this role lacks CREATE on their schema"
    else:
        return
    raise ProviderError(
        f"{store} has to be migrated to storage format {FORMAT}, but {obstacle}. It was left "
        "untouched. Run `statesman-actors migrate STORE` as the tables' owner, with CREATE on "
        "their schema."
    )


def _outlast_transactions(connection: Connection, store: str) -> None:
    """Wait, in nobody's way, until the transactions that now use the tables have ended."""
    give_up = time.monotonic() + _LONG_TRANSACTION
    users = set(connection.execute(_USERS))
    while users:
        if time.monotonic() >= give_up:
            pids = ", ".join(sorted({str(pid) for _, pid in users}))
            raise Busy(
                f"{store} cannot be migrated to storage format {FORMAT} yet: it is in use by a "
                f"long transaction, such as an export (server process {pids})"
            )
        time.sleep(0.02)
        users &= set(connection.execute(_USERS))


def _wait_at_most(connection: Connection, milliseconds: int) -> None:
    connection.change(f"SET LOCAL lock_timeout = {milliseconds}")

"""PostgreSQL's spelling of the shared queries, and the settings that they run under.

A plan is made once, perhaps while the tables are empty, and must hold when they are huge. So
the planner is left no choice: every join is a lateral look-up, and every scan uses an index.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..sql.batches import as_json
from ..sql.connection import Columns, Dialect
from ..sql.queries import SELECT_TIP
from . import limits
from .wire import Statement

# Waiters for a row race again each time that it changes, so they first queue for an advisory
# lock, which is granted in order of arrival.
_QUEUE = (
    "SELECT pg_advisory_xact_lock("
    "CAST(CAST(CAST('statesman_namespaces' AS regclass) AS oid) AS integer), CAST($1 AS integer))"
)


class PostgresDialect(Dialect):
    json_array = "json_build_array"
    json_aggregate = "json_agg"
    among = "= ANY(ARRAY({}))"
    cell_in_input = "ctid " + among.format(
        "SELECT (SELECT ctid FROM statesman_cells c WHERE c.namespace = ? AND c.key = i.key) "
        "FROM input i"
    )

    @staticmethod
    def input(columns: Columns) -> str:
        fields = ", ".join(
            f"CAST(item ->> {index} AS {'bigint' if kind is int else 'text'}) AS {name}"
            for index, (name, kind) in enumerate(columns)
        )
        return f"SELECT {fields} FROM jsonb_array_elements(CAST(? AS jsonb)) AS item"

    @staticmethod
    def input_parameters(rows: Sequence[Sequence[Any]]) -> tuple[str]:
        return (as_json(rows),)

    @staticmethod
    def look_up(table: str, alias: str, condition: str, *, optional: bool = False) -> str:
        # The OFFSET keeps the planner from turning the subquery back into an ordinary join.
        found = f"LATERAL (SELECT * FROM {table} {alias} WHERE {condition} OFFSET 0) AS {alias}"
        return f"LEFT JOIN {found} ON TRUE" if optional else f"CROSS JOIN {found}"

    @staticmethod
    def placeholders(sql: str) -> str:
        first, *rest = sql.split("?")
        return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


_LOCK_TIP = PostgresDialect.placeholders(f"{SELECT_TIP} AND name = ? FOR UPDATE")

HAS_LOCK = "current_setting('statesman.locked', true) = 'yes'"
"""Whether `lock` ran in this transaction, for a statement that was sent without waiting to see."""


def lock(namespace: int, name: str) -> list[Statement]:
    """Take the write lock. The last statement's row starts with the tip."""
    row = _lock_and_hold(limits.PAUSED_HOLDER)
    return [Statement(_QUEUE, (namespace,)), Statement(row, (namespace, name))]


@cache
def _lock_and_hold(longest_pause: float) -> str:
    noted = "set_config('statesman.locked', 'yes', true)"
    return f"SELECT tip.*, {holding(longest_pause)}, {noted} FROM ({_LOCK_TIP}) AS tip"


def holding(longest_pause: float) -> str:
    """Columns that set up a transaction once it has its lock. A longer pause ends its session."""
    paused = _milliseconds(longest_pause)
    return (
        f"set_config('idle_in_transaction_session_timeout', '{paused}', true), "
        "set_config('lock_timeout', '0', true), "
        "set_config('synchronous_commit', CASE current_setting('synchronous_commit') "
        "WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)"
    )


def settings(schema: str, *, local: bool) -> Statement:
    """For the session, or with `local` for the transaction. Unknown names are passed over."""
    unwanted = ("seqscan", "bitmapscan", "hashjoin", "mergejoin", "memoize", "sort")
    wanted = ("indexscan", "tidscan", "nestloop", "hashagg")
    values = {
        **{f"enable_{name}": "off" for name in unwanted},
        **{f"enable_{name}": "on" for name in wanted},
        "jit": "off",
        "client_min_messages": "warning",  # only a warning says that a commit was not replicated
        "max_parallel_workers_per_gather": 0,
        "plan_cache_mode": "force_generic_plan",
        "lock_timeout": _milliseconds(limits.LOCK_ATTEMPT),
        "statement_timeout": _milliseconds(limits.STATEMENT),
        "tcp_user_timeout": _milliseconds(limits.PAUSED_HOLDER),  # a client that stops reading
        "tcp_keepalives_idle": math.ceil(limits.PAUSED_HOLDER),  # one that is cut off
        "tcp_keepalives_interval": 1,
        "idle_in_transaction_session_timeout": 0,  # a reader holds up no one
        "transaction_timeout": 0,
    }
    rows = ", ".join(f"('{name}', '{value}')" for name, value in values.items())
    return Statement(
        f"SELECT COUNT(set_config(name, value, {local})) "
        f"FROM (VALUES {rows}, ('search_path', $1)) AS s (name, value) "
        "WHERE current_setting(name, true) IS NOT NULL",
        (schema,),
    )


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

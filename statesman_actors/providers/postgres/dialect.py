"""PostgreSQL's spelling of the shared queries, and the settings that they run under.

A plan is made once, perhaps while the tables are empty, and must hold when they are huge. So
the planner is left no choice: every join is a lateral look-up, and every scan uses an index.
"""

import itertools
import math
import re
from functools import lru_cache

from ..sql.connection import Columns
from ..sql.queries import SELECT_TIP
from . import limits
from .wire import Statement

_LOOKUP = re.compile(r"(CROSS|LEFT) JOIN (\w+ (\w+)) ON \(((?:[^()]|\([^()]*\))*)\)")

# Waiters for a row race again each time that it changes, so they first queue for an advisory
# lock, which is granted in order of arrival.
_QUEUE = (
    "SELECT pg_advisory_xact_lock("
    "CAST(CAST(CAST('statesman_namespaces' AS regclass) AS oid) AS integer), CAST($1 AS integer))"
)


@lru_cache(512)
def translate(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", _LOOKUP.sub(_lateral, sql))


def _lateral(join: re.Match[str]) -> str:
    kind, table, alias, condition = join.groups()
    lookup = f"{kind} JOIN LATERAL (SELECT * FROM {table} WHERE {condition} OFFSET 0) AS {alias}"
    return f"{lookup} ON TRUE" if kind == "LEFT" else lookup


def select_input(columns: Columns) -> str:
    fields = ", ".join(
        f"CAST(item ->> {index} AS {'bigint' if kind is int else 'text'}) AS {name}"
        for index, (name, kind) in enumerate(columns)
    )
    return f"SELECT {fields} FROM jsonb_array_elements(CAST(? AS jsonb)) AS item"


def lock(namespace: int, name: str) -> list[Statement]:
    """Take the write lock. The last statement's row starts with the tip."""
    tip = f"{translate(SELECT_TIP)} AND name = $2 FOR UPDATE"
    row = f"SELECT tip.*, {holding()} FROM ({tip}) AS tip"
    return [Statement(_QUEUE, (namespace,)), Statement(row, (namespace, name))]


def holding() -> str:
    """Columns that set up a transaction once it has its lock."""
    paused = _milliseconds(limits.PAUSED_HOLDER)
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
        "tcp_user_timeout": _milliseconds(limits.PAUSED_HOLDER),  # paused during a long answer
        "tcp_keepalives_idle": math.ceil(limits.PAUSED_HOLDER),  # cut off during a request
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

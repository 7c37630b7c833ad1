"""The view `statesman_current`. Each database adds its own functions for JSON and time."""

from collections.abc import Callable

from ..._model.keys import MANIFEST, SENSITIVE, SEPARATOR
from ..._model.records import OPERATIONS
from ..._model.status import fresh_until_sql, is_there_sql, status_at_sql
from ..._model.times import FOREVER
from .connection import NAMESPACE_SPAN

_OPERATION = " ".join(f"WHEN {code} THEN '{name}'" for code, name in enumerate(OPERATIONS))


def current(
    *,
    states: str,
    path: str,
    seconds: Callable[[str], str],
    now: str,
    readable: Callable[[str], str],
    fault: str,
) -> str:
    """The view's SELECT. It reads each manifest once, however many partitions there are.

    `states` is a table of the states in the manifest `m.value`, with each one's `path`. `seconds`
    finds a duration in it by its dotted name. `now` is in microseconds, and `readable` makes a time
    of such a number. `fault` is `r.error` without its message.
    """

    def micros(name: str) -> str:
        found = seconds(name)
        return f"CASE WHEN {found} < {FOREVER / 1e6} THEN CAST(round({found} * 1e6) AS bigint) END"

    return f"""
WITH policies AS MATERIALIZED (
  SELECT m.namespace, substr(m.key, {len(MANIFEST + SEPARATOR) + 1}) AS root, {path} AS path,
    {micros("freshness.fresh_for")} AS fresh_for,
    {micros("expire_after")} AS kept_for
  FROM statesman_namespaces n CROSS JOIN statesman_cells m CROSS JOIN {states}
  WHERE m.namespace = n.id AND m.key > '{MANIFEST}' AND m.key < '{MANIFEST} '
)
SELECT n.name AS namespace, h.root, h.path, NULLIF(h.partition, '') AS partition, h.revision,
  r.id % {NAMESPACE_SPAN} AS position,
  {status_at_sql("p.fresh_for", now)} AS status,
  CASE r.operation {_OPERATION} END AS operation,
  {readable("r.committed_at")} AS committed_at,
  {readable(fresh_until_sql("p.fresh_for"))} AS fresh_until,
  CASE WHEN c.key IS NULL THEN r.value END AS value,
  CASE WHEN c.key IS NULL THEN r.error ELSE {fault} END AS error,
  r.metadata
FROM statesman_heads h
JOIN statesman_namespaces n ON n.id = h.namespace
JOIN statesman_records r ON r.head = h.id AND r.revision = h.revision
LEFT JOIN policies p ON p.namespace = h.namespace AND p.root = h.root AND p.path = h.path
LEFT JOIN statesman_cells c ON c.namespace = h.namespace
  AND c.key = '{SENSITIVE}{SEPARATOR}' || h.root || '{SEPARATOR}' || h.path
WHERE {is_there_sql("p.kept_for", now)}
"""

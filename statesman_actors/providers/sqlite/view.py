"""The view `statesman_current`, in SQLite's SQL."""

from ..._model.keys import SENSITIVE, SEPARATOR
from ..._model.records import OPERATIONS, VOID
from ..sql.connection import NAMESPACE_SPAN

_OPERATION = " ".join(f"WHEN {code} THEN '{name}'" for code, name in enumerate(OPERATIONS))
_NEXT = f"|| char({ord(SEPARATOR)}) ||"
CURRENT = f"""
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

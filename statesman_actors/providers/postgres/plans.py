"""A `Plan` as statements that need no answer from one another.

The first is the gate: it stores the outcome cell if the plan's assumptions hold. Each of the
others joins that cell, so behind a closed gate they change nothing, and no error is logged.
"""

from collections.abc import Sequence

import msgspec

from ..._model.keys import FLOOR, SEPARATOR
from ..._model.records import Tip
from ..plan import BLANK, Plan
from ..sql import queries
from ..sql.batches import as_json, flat, head_rows, record_rows
from ..sql.connection import NAMESPACE_SPAN
from ..sql.queries import add_records, head_at, upsert_cells, upsert_heads
from .dialect import HAS_LOCK, PostgresDialect
from .wire import Statement

_d = PostgresDialect

_LONGEST_WAIT = 250_000  # microseconds; if the server's clock shows more, it may have been set
_WAITED = (
    "LEAST(CAST(extract(epoch FROM clock_timestamp() - transaction_timestamp()) * 1000000 "
    f"AS bigint), {_LONGEST_WAIT})"
)


def _cell(key: str) -> str:
    found = f"c.namespace = n.id AND c.key = {key}"
    return _d.look_up("statesman_cells", "c", found, optional=True)


_FLOOR = (
    "(SELECT CAST(CAST(f.value AS jsonb) ->> 0 AS bigint) FROM statesman_cells f "
    "WHERE f.namespace = n.id "
    f"AND f.key = '{FLOOR}{SEPARATOR}' || i.root || '{SEPARATOR}' || i.path)"
)
"""The revision of a partition without rows, or NULL if its state has had none removed."""

_OUTCOME_IF_ALL_HOLDS = f"""
SELECT n.id, ?, CAST(json_build_array(
 ?, n.position, n.committed_at, n.last_session, n.since, n.token, n.claimed) AS text), ?
FROM statesman_namespaces n WHERE n.id = ? AND n.name = ? AND {HAS_LOCK}
AND n.committed_at <= ? + {_WAITED}
AND n.claimed = ? AND (n.claimed = 0 OR n.token = ?)
AND NOT EXISTS (SELECT FROM ({_d.input((("session", int), ("position", int)))}) i
 {_cell("? || CAST(i.session AS text)")}
 WHERE i.position > CASE WHEN i.session IN (0, n.last_session) THEN n.position
 ELSE COALESCE(CAST(c.value AS bigint), 0) END OFFSET 0)
AND NOT EXISTS (SELECT FROM ({_d.input(queries.PAIR)}) i {head_at(_d, "n.id", optional=True)}
 WHERE COALESCE(h.revision, {_FLOOR}) <> i.number OFFSET 0)
AND NOT EXISTS (SELECT FROM ({_d.input(queries.CELL)}) i {_cell("i.key")}
 WHERE (c.value, c.expires) IS DISTINCT FROM (i.value, i.expires) OFFSET 0)"""

_GATE = _d.placeholders(f"""{upsert_cells(_OUTCOME_IF_ALL_HOLDS)}
WHERE CAST(old.value AS jsonb) -> 0 < CAST(excluded.value AS jsonb) -> 0
RETURNING value""")

_TIP = (
    "tip AS MATERIALIZED (SELECT namespace, "
    + ", ".join(
        f"CAST(CAST(value AS jsonb) ->> {index} AS bigint) AS {name}"
        for index, name in enumerate(("position", "committed_at", "session", "since"), 1)
    )
    + " FROM statesman_cells WHERE namespace = ? AND key = ? AND starts_with(value, ?))"
)
"""The tip that the gate found, or no row if the gate is closed."""


def _behind_gate(sql: str) -> str:
    return _d.placeholders(f"WITH {_TIP} {sql}")


_HAND_OVER = upsert_cells("""
SELECT namespace, ? || CAST(session AS text), CAST(position AS text), GREATEST(committed_at, ?) + ?
FROM tip WHERE session NOT IN (0, ?)""")

_MOVE_TIP = _behind_gate(f""", handed_over AS ({_HAND_OVER})
UPDATE statesman_namespaces n SET position = t.position + ?,
 committed_at = GREATEST(t.committed_at, ?), last_session = ?,
 since = CASE WHEN t.session = ? THEN t.since ELSE t.position END
FROM tip t WHERE n.id = ?""")

_PUT_HEADS = _behind_gate(
    upsert_heads(f"SELECT t.namespace, i.* FROM tip t, ({_d.input(queries.HEAD)}) i")
)

_INSERT_RECORDS = _behind_gate(
    add_records(
        f"t.namespace * {NAMESPACE_SPAN} + t.position",
        "GREATEST(t.committed_at, i.committed_at)",
        f"FROM tip t CROSS JOIN ({_d.input(queries.RECORD)}) i {head_at(_d, 't.namespace')}",
    )
)

# A value comes as an array of parts, of which every second is a blank.
_FILLED_IN = f"""
SELECT t.namespace, i.key, (
 SELECT string_agg(CASE WHEN number % 2 = 1 THEN part
  WHEN starts_with(part, '+') THEN CAST(t.position + CAST(substr(part, 2) AS bigint) AS text)
  ELSE CAST(GREATEST(t.committed_at, CAST(substr(part, 2) AS bigint)) AS text)
  END, '' ORDER BY number)
 FROM jsonb_array_elements_text(CAST(i.value AS jsonb)) WITH ORDINALITY AS parts (part, number)
), i.expires FROM tip t, ({_d.input(queries.CELL)}) i"""

_PUT_CELLS = _behind_gate(upsert_cells(_FILLED_IN))

_DELETE_CELLS = _behind_gate(f""", input AS ({_d.input(queries.CELL[:1])})
DELETE FROM statesman_cells WHERE EXISTS (SELECT FROM tip) AND {_d.cell_in_input}""")


def gate(plan: Plan, namespace: int, name: str, under_way: float) -> Statement:
    """`under_way` is the seconds from `plan.now` until the server has it. See `tip_found`."""
    token, claimed = plan.claim or (0, 0)
    outcome = plan.outcome.key, plan.number, plan.outcome.expires
    tip = namespace, name, plan.now + round(under_way * 1e6), claimed, token
    marks = as_json(plan.marks), plan.session_prefix
    return Statement(
        _GATE, (*outcome, *tip, *marks, as_json(flat(plan.bases)), as_json(plan.expected))
    )


def tip_found(rows: Sequence[tuple[str]]) -> Tip | None:
    """What the gate's answer says: the tip that the plan went behind, unless it did not."""
    return Tip(*msgspec.json.decode(rows[0][0])[1:]) if rows else None


def changes(plan: Plan, namespace: int) -> list[Statement]:
    statements = []

    def add(sql: str, *parameters: object) -> None:
        opened = namespace, plan.outcome.key, f"[{plan.number},"
        statements.append(Statement(sql, (*opened, *parameters)))

    if plan.records:
        last, session = plan.records[-1], plan.session
        hand_over = plan.session_prefix, plan.now, plan.session_lifetime, session
        add(_MOVE_TIP, *hand_over, last.position, last.time, session, session, namespace)
        add(_PUT_HEADS, as_json(head_rows(plan.records)))
        add(_INSERT_RECORDS, as_json(record_rows(plan.records)))
    stored = [(c.key, c.value.split(BLANK), c.expires) for c in plan.cells if c.value is not None]
    if stored:
        add(_PUT_CELLS, as_json(stored))
    if deleted := [(cell.key,) for cell in plan.cells if cell.value is None]:
        add(_DELETE_CELLS, as_json(deleted), namespace)
    return statements

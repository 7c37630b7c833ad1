"""The protocol's `Writer` on a SQL connection that holds the write lock."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ..._model.records import Address, Cell, Record, Tip
from ..protocol import Pairs, Writer
from . import queries
from .batches import as_input, flat, head_rows, record_rows
from .connection import Connection
from .queries import Query
from .reader import SqlReader, decode_cells

_BULKY_BYTES = 64 * 1024  # a larger value costs more inside JSON than in a statement of its own


class SqlWriter(SqlReader, Writer):
    def __init__(
        self, connection: Connection, namespace: int, tip: Tip | None, *, may_keep_lock: bool
    ) -> None:
        super().__init__(connection, namespace)
        self._tip = tip
        self._may_keep_lock = may_keep_lock
        self.lock_kept = self.wrote = self.blanked = False

    def keep_lock(self) -> bool:
        self.lock_kept = self._may_keep_lock
        return self.lock_kept

    def tip(self) -> Tip:
        if self._tip is None:
            self._tip = super().tip()
        return self._tip

    def set_tip(self, tip: Tip) -> None:
        self._tip = tip
        self._change(queries.set_tip, *tip, self.namespace)

    def append(self, records: Sequence[Record]) -> None:
        self._change_over(head_rows(records), queries.put_heads, self.namespace)
        bulky = [record for record in records if record.size > _BULKY_BYTES]
        if bulky:
            records = [replace(r, value=None) if r.size > _BULKY_BYTES else r for r in records]
        self._change_over(record_rows(records), queries.insert_records, self._base, self.namespace)
        for record in bulky:
            self._change(queries.set_value, record.value, self._base + record.position)

    def trim(self, first_kept: Pairs) -> int:
        pairs = flat(first_kept)
        found = self._over(pairs, queries.last_to_trim, self.namespace)
        highest = max((position or 0 for (position,) in found), default=0)
        if highest:
            self._change_over(pairs, queries.trim, self.namespace)
        return highest

    def blank(self, address: Address) -> None:
        self.blanked = True
        self._change_over([address], queries.blank_head, self.namespace)
        self._change_over([address], queries.blank_records, self.namespace)

    def remove(self, addresses: Sequence[Address]) -> bool:
        self.blanked = True
        self._change_over(addresses, queries.remove_records, self.namespace)
        self._change_over(addresses, queries.remove_heads, self.namespace)
        return True

    def put(self, cells: Sequence[Cell]) -> None:
        stored = [cell for cell in cells if cell.value is not None]
        deleted = [(cell.key,) for cell in cells if cell.value is None]
        bulky = {c.key: c.value for c in stored if len(c.value or "") > _BULKY_BYTES}
        stored = [c._replace(value="") if c.key in bulky else c for c in stored]
        self._change_over(stored, queries.put_cells, self.namespace)
        for key, value in bulky.items():
            self._change(queries.set_cell_value, value, self.namespace, key)
        self._change_over(deleted, queries.delete_cells, self.namespace)

    def expire(self, now: int, limit: int) -> int:
        expired = decode_cells(self._json(queries.expired_cells, self.namespace, now, limit))
        self.put(expired)
        return len(expired)

    def _change(self, query: Query, *parameters: object) -> None:
        self.wrote = True
        self._connection.change(self._build(query, self.dialect), parameters)

    def _change_over(self, batch: Sequence[Any], query: Query, *rest: object) -> None:
        for parameters in as_input(self.dialect, batch):
            self._change(query, *parameters, *rest)

"""The protocol's `Reader` on a SQL connection. Each call takes a constant number of statements."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from ..._model.errors import ProviderError
from ..._model.records import Address, Cell, Extent, Record, Stamp, Tip
from ..paging import first_page
from ..protocol import Field, Pairs, Ranges, Reader, vacancies
from . import damage, queries
from .batches import as_input, flat
from .connection import NAMESPACE_SPAN, Connection
from .queries import INLINE_BYTES, Query

_PAST_ALL = "\U0010ffff" * 257  # sorts after any text of 1,024 bytes

decode_cells = damage.decoder(list[Cell])
_records = damage.decoder(list[Record])
_extents = damage.decoder(list[Extent])
_touches = damage.decoder(list[tuple[Extent, int]])
_located = damage.decoder(list[tuple[Address, int]])
_deadlines = damage.decoder(list[tuple[int, str]])


class SqlReader(Reader):
    _build = staticmethod(queries.build)

    def __init__(self, connection: Connection, namespace: int) -> None:
        self._connection = connection
        self.dialect = type(connection)
        self.namespace = namespace
        self._base = namespace * NAMESPACE_SPAN

    def tip(self) -> Tip:
        return damage.typed(self.rows(queries.tip, self.namespace), tuple[Tip])[0]

    def heads(self, known: Pairs) -> list[Record]:
        rows = self._over(flat(known), queries.heads, self.namespace, self.namespace)
        found = self._with_large_values([record for row in rows for record in _records(row[0])])
        if rows and rows[0][1]:
            answered = {record.address for record in found}
            rest = flat([pair for pair in known if pair[0] not in answered])
            rows = self._over(rest, queries.rowless, self.namespace)
            found += vacancies(self, [pair for (text,) in rows for pair in _located(text)])
        return found

    def records(self, wanted: Pairs) -> list[Record]:
        rows = self._over(flat(wanted), queries.records, self.namespace)
        return self._with_large_values([record for (text,) in rows for record in _records(text)])

    def log(
        self,
        after: int,
        upto: int,
        limit: int,
        root: str | None = None,
        paths: Collection[str] | None = None,
    ) -> list[Record]:
        variant = root is not None, None if paths is None else len(paths)
        filters = *(() if root is None else [root]), *(paths or ())
        rows = self.rows(queries.log, *self.ids(after, upto), *filters, limit, variant=variant)
        found = sorted(_records(rows[0][0]), key=attrgetter("position"))
        return self._with_large_values(first_page(found, limit))

    def stamp(self, after: int) -> Stamp | None:
        rows = self.rows(queries.stamp, *self.ids(after, NAMESPACE_SPAN))
        return damage.typed(rows[0], Stamp) if rows else None

    def touched(self, after: int, upto: int, root: str) -> list[tuple[Extent, int]]:
        return _touches(self._json(queries.touched, *self.ids(after, upto), root))

    def locate(self, field: Field, limits: Pairs) -> dict[Address, int]:
        found = dict.fromkeys((address for address, _ in limits), 0)
        for (text,) in self._over(flat(limits), queries.locate, self.namespace, variant=(field,)):
            found.update(_located(text))
        return found

    def partitions(
        self, root: str, path: str, prefix: str, after: str | None, limit: int
    ) -> list[Extent]:
        state, names = (self.namespace, root, path), bounds(prefix, after)
        return sorted(_extents(self._json(queries.partitions, *state, *names, limit)))

    def due(
        self, root: str, path: str, after: tuple[int, str], limit: int
    ) -> list[tuple[int, str]]:
        state = self.namespace, root, path
        return sorted(_deadlines(self._json(queries.due, *state, *after, limit)))

    def cells(self, keys: Sequence[str]) -> list[Cell]:
        rows = self._over([(key,) for key in keys], queries.cells, self.namespace)
        return [self._whole(cell) for (text,) in rows for cell in decode_cells(text)]

    def scan(self, prefix: str, after: str | None, limit: int) -> list[Cell]:
        keys = bounds(prefix, after)
        found = decode_cells(self._json(queries.scan, self.namespace, *keys, limit))
        return sorted(map(self._whole, found))

    def between(self, ranges: Ranges, limit: int) -> list[Cell]:
        rows = self._over(ranges, queries.between, self.namespace, self.namespace, limit)
        return sorted(cell for (text,) in rows for cell in decode_cells(text))

    def rows(
        self, query: Query, *parameters: object, variant: Sequence[Hashable] = ()
    ) -> list[Any]:
        """Run a query. `variant` holds the arguments that it takes after the dialect."""
        try:
            return self._connection.execute(self._build(query, self.dialect, *variant), parameters)
        except ProviderError as error:
            damage.explain(error)
            raise

    def ids(self, after: int, upto: int) -> tuple[int, int]:
        """The record ids of two positions, kept inside this namespace."""
        last = NAMESPACE_SPAN - 1
        return self._base + min(after, last), self._base + min(upto, last)

    def _json(self, query: Query, *parameters: object) -> str:
        text: str = self.rows(query, *parameters)[0][0]
        return text

    def _over(
        self, batch: Sequence[Any], query: Query, *rest: object, variant: Sequence[Hashable] = ()
    ) -> list[Any]:
        """Run a query with a batch as its table `input`."""
        found = []
        for parameters in as_input(self.dialect, batch):
            found += self.rows(query, *parameters, *rest, variant=variant)
        return found

    def _whole(self, cell: Cell) -> Cell:
        if cell.value is not None:
            return cell
        rows = self.rows(queries.large_cell, self.namespace, cell.key)
        return cell._replace(value=damage.typed(rows, tuple[tuple[str | None]])[0][0])

    def _with_large_values(self, records: list[Record]) -> list[Record]:
        base = self._base
        ids = {(base + r.position,) for r in records if r.size > INLINE_BYTES}
        if not ids:
            return records
        rows = self._over(list(ids), queries.large_values)
        values = dict(damage.typed(rows, list[tuple[int, str | None]]))
        return [replace(r, value=values.get(base + r.position, r.value)) for r in records]


def bounds(prefix: str, after: str | None) -> tuple[str, str]:
    """The range of text that starts with `prefix` and sorts after `after`. No text holds a NUL."""
    return prefix if after is None else max(prefix, after + "\x01"), prefix + _PAST_ALL

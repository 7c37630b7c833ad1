"""What a record puts in its state's indexes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import product
from typing import Any

import msgspec

from .._codec.fields import as_stored
from . import keys, ranks
from .errors import SchemaError
from .indexes import SECRET, Described, Index, Row, list_name
from .records import Record
from .values import MISSING, Values

UNKNOWN = "!"
"""The rank of a head whose indexed fields this code could not read. Other code may read them."""


class Indexer:
    def __init__(self, values: Values) -> None:
        self._values, state = values, values.state
        self.lists = {list_name(index.id, state.sensitive): index for index in state._indexes}
        self._single_paths = {
            f.name: f.path for index in state._indexes if not index.many for f in index.fields
        }
        self.described = {name: index.described for name, index in self.lists.items()}

    def decode(self, record: Record) -> Any:
        """The stored value, or `MISSING` if there is none or it does not decode."""
        try:
            return MISSING if record.value is None else self._values.decode(record)
        except SchemaError:
            return MISSING

    def rows(self, name: str, record: Record, value: Any) -> list[Row] | None:
        """`value` is from `decode`. Returns `None` if the index's fields cannot be read."""
        if record.value is None:
            return []
        try:
            found = self._fields(self.lists[name], record, value)
        except Exception:
            return None
        return _rows(found)

    def rows_of_either(self, *records: Record) -> dict[str, list[Row] | None]:
        """For each list, the rows of all these records."""
        decoded = [(record, self.decode(record)) for record in records]
        found: dict[str, list[Row] | None] = {}
        for name in self.lists:
            each = [self.rows(name, *pair) for pair in decoded]
            found[name] = None if None in each else [row for rows in each for row in rows or ()]
        return found

    def _fields(self, index: Index, record: Record, value: Any) -> list[list[Any]]:
        if value is not MISSING:
            return [field.path.in_value(value) for field in index.fields]
        data = self._values.as_json(record)
        return [field.path.in_json(data) for field in index.fields]

    def entries(self, record: Record | None, names: Collection[str]) -> dict[str, list[str]]:
        """The ranks of the entries that a head should have. It gets `None` for a damaged one."""
        if record is None:
            return {name: [UNKNOWN] for name in names}
        value, found = self.decode(record), {}
        singles, last = self._singles(value), _last(record.address[2])
        for name in names:
            index = self.lists[name]
            if singles is not None and not index.many:
                found[name] = [
                    stored_fields(name, tuple(map(singles.__getitem__, index.names))) + last
                ]
            elif (rows := self.rows(name, record, value)) is not None:
                found[name] = entry_ranks(name, rows, record.address[2])
            else:
                found[name] = [UNKNOWN]
        return found

    def _singles(self, value: Any) -> dict[str, str] | None:
        """The ranks of the fields that lead through no collection, if each has just one.

        Most values are like that, and this way a field is ranked once for all of its indexes.
        """
        if value is MISSING:
            return None
        found = {}
        try:
            for name, path in self._single_paths.items():
                (item,) = path.in_value(value)
                found[name] = ranks.rank(item)
        except Exception:
            return None
        return found


def rows_as_stored(index: Described, record: Record) -> list[Row] | None:
    """A record's rows with no application code, or `None` if only that could tell."""
    if record.value is None:
        return []
    if record.version != index.version or None in index.forms:
        return None
    try:
        data, fields = (
            msgspec.json.decode(record.value),
            zip(index.fields, index.forms, strict=True),
        )
        return _rows([as_stored(data, name, form or "") for name, form in fields])
    except Exception:
        return None


def _rows(values: list[list[Any]]) -> list[Row]:
    fields = [_ranks(values[0])]
    for each in values[1:]:
        # A query may name only the first fields, so an empty one after those hides nothing.
        fields.append(_ranks(each) or [ranks.NOTHING])
    return list(product(*fields))


def stored_fields(name: str, row: Row) -> str:
    """How an entry of that list starts, given the ranks of its first fields."""
    if name.startswith(SECRET):
        return "".join([keys.hashed(name, rank) + ranks.END for rank in row])
    whole = ranks.END.join((*row, ""))
    return whole if len(whole) <= ranks.KEPT else ranks.END.join((*map(ranks.shortened, row), ""))


def entry_ranks(name: str, rows: Iterable[Row], partition: str) -> list[str]:
    """The rows' ranks, sorted. Each ends with the partition, to order those that are equal."""
    last = _last(partition)
    return sorted([stored_fields(name, row) + last for row in rows])


def _last(partition: str) -> str:
    return ranks.shortened(ranks.text(partition))


def _ranks(values: list[Any]) -> Collection[str]:
    found = set()
    for value in values:
        try:
            found.add(ranks.rank(value))
        except (TypeError, ValueError):  # a codec of its own may give a NaN
            continue
    return found

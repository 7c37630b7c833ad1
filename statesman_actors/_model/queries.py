"""A `where`, as a question to one index."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from . import ranks
from .indexes import SECRET, Described, Row, written
from .indexing import entry_ranks, stored_fields


@attrs.frozen
class Between:
    """In a `where`: from `low` to `high`, both included. `None` leaves that end open."""

    low: Any = None
    high: Any = None


class _Field(NamedTuple):
    name: str
    type: str
    kinds: str


class Query(NamedTuple):
    """The ranks that an index's first fields must have, and those that the next must lie within."""

    list_name: str
    equal: Row
    within: tuple[str, str] | None = None
    by_partition: bool = False  # `equal` has every field, so only the partition orders results

    def bounds(self) -> tuple[str, str]:
        """Every entry that matches lies between these. Some others may, too."""
        start = stored_fields(self.list_name, self.equal)
        if self.within is None or self.list_name.startswith(SECRET):  # hashes have no order
            return start or ranks.PAST_END, start + ranks.PAST_ALL
        low, high = self.within
        return start + low[: ranks.KEPT], start + high[: ranks.KEPT] + ranks.PAST_END

    def place(self, rows: Iterable[Row], partition: str) -> str | None:
        """The rank of a partition's first entry that matches, if any does."""
        count, within = len(self.equal), self.within
        matching = [
            row
            for row in rows
            if row[:count] == self.equal and (not within or within[0] <= row[count] <= within[1])
        ]
        return entry_ranks(self.list_name, matching, partition)[0] if matching else None

    def place_by_partition(self, partition: str) -> str:
        """The rank that a partition has if it matches, whatever it holds now."""
        if not self.by_partition:
            raise TypeError(
                "after must be the last Snapshot of the page before. Its partition will do only "
                "if where gives one value for every field of an index"
            )
        return entry_ranks(self.list_name, [self.equal], partition)[0]


def plan(path: str, lists: Mapping[str, Described], where: object) -> Query:
    """Choose the shortest index that starts with the fields of `where`. No error quotes a value."""
    if not isinstance(where, Mapping) or not all(isinstance(name, str) for name in where):
        raise TypeError("where must be a dict from field names to values, such as {'plan': 'pro'}")
    if not where:
        raise ValueError("where names no field. To go through every partition, use root.scan")
    ranged = [name for name, wanted in where.items() if isinstance(wanted, Between)]
    if len(ranged) > 1:
        raise ValueError(f"only one field can be a Between, not both {ranged[0]} and {ranged[1]}")
    for name, index in sorted(lists.items(), key=lambda item: len(item[1].fields)):
        fields = list(map(_Field, index.fields, index.types, index.kinds))[: len(where)]
        if {f.name for f in fields} == set(where) and ranged in ([], [fields[-1].name]):
            equal = tuple(_rank(path, f, where[f.name]) for f in fields if f.name not in ranged)
            within = _within(path, fields[-1], where[ranged[0]]) if ranged else None
            return Query(name, equal, within, len(equal) == len(index.fields))
    needed = written((*(name for name in where if name not in ranged), *ranged))
    declared = ", ".join(written(index.fields) for index in lists.values()) or "none"
    raise ValueError(
        f"{path} has no index for this where. Add {needed} to State(indexes=[...]); "
        f"it has: {declared}"
    )


def _rank(path: str, field: _Field, value: object) -> str:
    try:
        rank = ranks.rank(value)
    except TypeError:
        rank = ranks.NOTHING
    if rank[0] not in field.kinds:
        raise TypeError(
            f"{path} has {field.type} in {field.name}, which cannot be compared with "
            f"{type(value).__name__}. Give one such value, or a Between of two"
        )
    return rank


def _within(path: str, field: _Field, between: Between) -> tuple[str, str]:
    """An open end reaches as far as values of the other end's kind do, so never to `None`."""
    ends = between.low, between.high
    low, high = ("" if end is None else _rank(path, field, end) for end in ends)
    if low and high and low[0] != high[0]:
        raise TypeError(
            f"the ends of the Between for {field.name} cannot be compared with each other. Give "
            "two of one kind, such as two datetimes that both have a zone"
        )
    return low or high[:1] or ranks.FIRST_VALUE, high or low[:1] + ranks.PAST_ALL

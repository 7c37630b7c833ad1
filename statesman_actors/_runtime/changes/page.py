"""A run of records for subscribers, and the changes that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from ..._model.heads import Head
from ..._model.records import Record
from ..._model.snapshots import Snapshot
from ..._model.values import Values
from .queries import Found

T = TypeVar("T")


class Change(Generic[T]):
    """One record of a feed, with the one before it in its partition."""

    __slots__ = ("_before", "_current", "_previous", "_values")

    def __init__(self, current: Snapshot[T], before: Head | Record | None, values: Values) -> None:
        self._current, self._before, self._values = current, before, values
        self._previous: Snapshot[T] | None = None

    @property
    def current(self) -> Snapshot[T]:
        return self._current

    @property
    def previous(self) -> Snapshot[T] | None:
        """`ABSENT` before a first revision; `None` if that record has been pruned."""
        if self._previous is None and (before := self._before) is not None:
            head = before if isinstance(before, Head) else Head(self._values, before)
            self._previous = head.stored()
        return self._previous

    @property
    def id(self) -> str:
        """Unique, and the same in every delivery, process and restored copy."""
        record = self._current._record
        return f"{record.position}-{record.commit_id:x}"

    def __repr__(self) -> str:
        return f"<Change {self.id} {self._current!r}>"


class Page:
    """`reached`, `gapless_after` and `end` are positions, or revisions for one partition."""

    def __init__(self, found: Found, values: Mapping[str, Values], erasures: int) -> None:
        self.records, self._before, self._values = found.records, found.before, values
        self.reached = found.reached  # it holds every stored record that was asked for up to here
        self.gapless_after, self.end = found.gapless_after, found.end
        self.erasures = erasures  # the tail's count when it was read

    def change(self, index: int) -> Change[Any]:
        """Subscribers who share the page share one decoding of each immutable value."""
        head = self.heads[index]
        return Change(head.stored(), self._previous_heads[index], head.values)

    def changes(self, start: int, stop: int) -> list[Change[Any]]:
        """The page keeps nothing of these, so they are gone before the collector has to look."""
        changes, by_path = [], self._values
        for record, before in zip(
            self.records[start:stop], self._previous[start:stop], strict=True
        ):
            values = by_path[record.address[1]]
            changes.append(Change(Head(values, record).stored(), before, values))
        return changes

    @cached_property
    def heads(self) -> list[Head]:
        values = self._values
        return [Head(values[record.address[1]], record) for record in self.records]

    @cached_property
    def _previous(self) -> list[Record | None]:
        """The record before each in its partition; `None` where that is pruned."""
        last, previous = {record.address: record for record in self._before}, []
        for record in self.records:
            previous.append(last.get(record.address))
            last[record.address] = record
        return previous

    @cached_property
    def _previous_heads(self) -> list[Head | Record | None]:
        heads = {head.record.position: head for head in self.heads}
        return [before and heads.get(before.position, before) for before in self._previous]


class RecentPage(Page):
    """One partition's heads in a row, from memory. The first is only what came before the rest."""

    def __init__(self, heads: Sequence[Head], erasures: int) -> None:
        first, end = heads[0], heads[-1].revision
        found = Found([head.record for head in heads[1:]], [first.record], end, 0, end, 0)
        super().__init__(found, {first.record.address[1]: first.values}, erasures)
        self.heads, self._previous_heads = [*heads[1:]], [*heads[:-1]]

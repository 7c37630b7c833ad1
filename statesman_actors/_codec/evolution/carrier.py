"""Carrying added fields from the values that an edit was given into its results."""

from collections.abc import Hashable
from typing import Any

from ..hooks import printable, write_json
from .given import Given, Uncertain, uncertain
from .items import Item, tree, unmarked
from .leftovers import check_leftovers
from .lenient import Lenient
from .matching import Matching


class Carrier:
    """For one edit. A transaction has several values, each under a key of its own."""

    def __init__(self) -> None:
        self._given = Given()
        self._writes: dict[tuple[Hashable, Item | None], Matching] = {}
        self._read: dict[Hashable, tuple[str, Item, list[Item]]] = {}

    def read(self, key: Hashable, codec: Lenient, text: str) -> Any:
        """The value to give to the edit."""
        value, added = codec.decode(text)
        top, items = tree(*codec.mark(value))
        by_object = {id(item.value): item for item in items}
        for each in added:
            item = by_object.get(id(each.value))
            if item is None or item.added:  # a constructor has copied or merged its argument
                raise Uncertain(f"{type(each.value).__name__}.{printable(each.names[0])}")
            item.take_added(each)
        if key not in self._read or self._read[key][0] != text:
            self._read[key] = text, top, items
        for copy, original in zip(items, self._read[key][2], strict=True):
            self._given.add(copy, original)
        return value

    def write(self, key: Hashable, codec: Lenient, value: object) -> str | None:
        """The value's text with its added fields, or None if it has none. May raise `Uncertain`."""
        data, objects = codec.mark(value)
        top, items = tree(data, objects)
        old = self._read[key][1] if key in self._read else None
        matching = self._writes[key, old] = Matching(old, top, self._given)  # the last one counts
        source = matching.source
        added = [source[item].added if item in source else None for item in items]
        if not any(added):
            return None
        return write_json(unmarked(data, iter(added).__next__)).decode()

    def finish(self) -> str | None:
        """After the last write. May raise `Uncertain`. Returns the path of a removed field."""
        removed = check_leftovers(self._writes.values(), self._given)
        return None if removed is None else uncertain(removed).path

"""The objects that an edit was given, known by their identity."""

from collections import defaultdict

from ..hooks import printable
from .items import Item


class Uncertain(Exception):
    """An added field cannot be given to the right object for certain."""

    def __init__(self, path: str) -> None:
        self.path = path


def uncertain(*items: Item) -> Uncertain:
    holder = next(each for item in items for each in (item, *item) if each.added)
    assert holder.added is not None
    return Uncertain(f"{holder.path}.{printable(holder.added.names[0])}")


class Given:
    """All objects that an edit was given. It keeps them alive, so that their ids stay theirs."""

    def __init__(self) -> None:
        self._items: dict[int, Item] = {}
        self._owners: dict[tuple[str, int], set[Item]] = defaultdict(set)
        self._copies: list[Item] = []

    def add(self, copy: Item, original: Item) -> None:
        """A transaction may read a value twice, and gets a new copy of it each time."""
        self._items[id(copy.value)] = original
        self._copies.append(copy)
        for held in copy.own_objects():
            self._owners[held].add(original)

    def itself(self, item: Item) -> Item | None:
        found = self._items.get(id(item.value))
        return found if found is not None and found.cls is item.cls else None

    def donors(self, item: Item) -> set[Item]:
        """Those of its class from which it has a field's very object."""
        owners = (self._owners.get(held, ()) for held in item.own_objects())
        return {old for found in owners if len(found) == 1 for old in found if old.cls is item.cls}

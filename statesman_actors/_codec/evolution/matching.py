"""Which object of the stored value each object of an edit's result is.

An edit is opaque, so there are three things to go by, in this order:

1. An object that the edit was given is itself, wherever the edit has put it.
2. A new object in a field, under a key or in a fixed tuple succeeds the one that was there.
3. A new object in a list or a set succeeds the one that it was evidently made from.

An old object without a successor was removed, and a new one without a predecessor was inserted.
But one of each may be a single object that was changed, which `leftovers` looks into.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise

from .given import Given, uncertain
from .items import Item
from .leftovers import check_leftovers


class Matching:
    """`source` has the old item of each new one that has any. Raises `Uncertain`."""

    def __init__(self, old: Item | None, new: Item, given: Given) -> None:
        self._given, self._old = given, set(old or ())
        self.source = {item: found for item in new if (found := given.itself(item)) is not None}
        self._kept = set(self.source.values())
        self._displaced = self._find_displaced(old, new)
        if old is not None:
            self.source[new] = old
        for item in (new, *new):
            self._match_children(item)
        self._follow_moves(new)
        if old is not None:
            check_leftovers(old, new, self.source, given)

    def _find_displaced(self, old: Item | None, new: Item) -> dict[object, list[Item]]:
        """Old items whose content is no longer where it was, by that content."""
        rebuilt = {item.route: item for item in new if item not in self.source}
        displaced: dict[object, list[Item]] = defaultdict(list)
        for item in old or ():
            now = rebuilt.get(item.route)
            if item not in self._kept and (now is None or now.content != item.content):
                # Two with different added fields are enough, since one differs from any third.
                twins = displaced[item.cls, item.content]
                if len(twins) < 2 and all(twin.all_added != item.all_added for twin in twins):
                    twins.append(item)
        return displaced

    def _match_children(self, parent: Item) -> None:
        before = self.source[parent].children if parent in self.source else {}
        for place, group in parent.children.items():
            if place not in before:
                continue
            if group[0].in_collection:
                self._match_collection(before[place], group)
            elif group[0] not in self.source and group[0].cls is before[place][0].cls:
                self._match_place(before[place][0], group[0])

    def _match_place(self, old: Item, new: Item) -> None:
        donors, same_name = self._given.donors(new), old.name == new.name
        if old in self._kept:  # it has been put elsewhere, so this may be a copy or a newcomer
            if old in donors and same_name:
                self.source[new] = old
            return
        if old.has_id and not same_name and old.path != "$":
            return
        twins = self._displaced.get((new.cls, new.content), ()) if not donors else ()
        for rival in (*(donors - self._kept), *twins):
            outdone = same_name and (old in donors or rival.name != new.name)
            if rival is not old and not outdone and rival.all_added != old.all_added:
                raise uncertain(old, rival)
        self.source[new] = old

    def _match_collection(self, before: list[Item], after: list[Item]) -> None:
        stayed = {self.source.get(item) for item in after}
        free = {old for old in before if old not in stayed}
        by_name: dict[object, set[Item]] = defaultdict(set)
        for old in free:
            by_name[old.cls, old.name].add(old)
        pairs = {}
        for n, new in enumerate(after):
            if new not in self.source:
                level = before[n] if len(before) == len(after) else None
                namesakes = by_name[new.cls, new.name]
                if found := _predecessor(new, self._given.donors(new) & free, namesakes, level):
                    pairs[new] = found
        claims = Counter(pairs.values())
        olds = (pairs.get(new) or self.source.get(new) for new in after)
        here = set(before)
        indexes = [old.index for old in olds if old is not None and old in here]
        in_order = all(a <= b for a, b in pairwise(indexes))
        for new, old in pairs.items():
            if claims[old] == 1 and (in_order or old.has_id):
                self.source[new] = old

    def _follow_moves(self, new: Item) -> None:
        """An item that was changed on its way to another collection, key or field."""
        claimed = set(self.source.values())
        for item in new:
            if item in self.source or len(donors := self._given.donors(item)) != 1:
                continue
            (old,) = donors
            assert item.parent is not None
            same_place = (old.parent, old.place) == (self.source.get(item.parent), item.place)
            # In another partition, an object in a plain field has a predecessor of its own.
            reachable = old in self._old or any(step.key is not None for step in item.place)
            if old not in claimed and old.name == item.name and reachable and not same_place:
                self.source[item] = old
                claimed.add(old)
                for each in (item, *item):
                    self._match_children(each)
                claimed.update(self.source[each] for each in item if each in self.source)


def _predecessor(
    new: Item, donors: set[Item], namesakes: set[Item], level: Item | None
) -> Item | None:
    """`level` is the old item at the same position, if the collection's length is the same."""
    if len(donors) > 1:
        donors = donors & namesakes if new.has_id else set()
        return donors.pop() if len(donors) == 1 else None
    for donor in donors:
        renamed = not namesakes and not new.has_id and bool(new.index) and donor.index == new.index
        return donor if donor in namesakes or renamed else None
    if level in namesakes and level is not None and level.content == new.content:
        return level
    if len(namesakes) != 1:
        return None
    (old,) = namesakes
    return old if new.has_id or (new.texts and old.index == new.index) else None

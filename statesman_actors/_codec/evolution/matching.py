"""Which object of the stored value each object of an edit's result is.

An edit is opaque, so there are three things to go by, in this order:

1. An object that the edit was given is itself, wherever the edit has put it.
2. A new object in a field, under a key or in a fixed tuple succeeds the one that was there.
3. A new object in a list or a set succeeds the one there that it was evidently made from.

Neither of the last two holds if the new object may as well come from another old one. What is
left without a predecessor or a successor goes to `leftovers`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise

from .given import Given, uncertain
from .items import Item


class Matching:
    """`source` has the old item of each new one that has any. Raises `Uncertain`."""

    def __init__(self, old: Item | None, new: Item, given: Given) -> None:
        self.old, self.new, self._given = old, new, given
        self.source = {item: found for item in new if (found := given.itself(item)) is not None}
        self.overwritten: list[Item] = []
        """New items that have their predecessor's place, and nothing else of it."""
        self._kept = set(self.source.values())
        self._lookalikes: dict[object, list[Item]] = defaultdict(list)
        if old is not None:
            self._note_lookalikes(old, new)
            self.source[new] = old
        for item in (new, *new):
            self._match_children(item)

    def _note_lookalikes(self, old: Item, new: Item) -> None:
        """Index the old items that the edit has changed or removed by what they held."""
        rebuilt = {item.route: item for item in new if item not in self.source}
        for item in old:
            now = rebuilt.get(item.route)
            if item not in self._kept and (now is None or now.content != item.content):
                for trait in (item.content, item.all_but_id, *item.traits):
                    # Two with different added fields are enough, since one differs from any third.
                    alike = self._lookalikes[item.cls, trait]
                    if len(alike) < 2 and all(each.all_added != item.all_added for each in alike):
                        alike.append(item)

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
        if old.path != "$" and not same_name and (old.has_id or _is_another(old, new, donors)):
            return
        twins = self._lookalikes.get((new.cls, new.content), ()) if not donors else ()
        for rival in (*(donors - self._kept), *twins):
            outdone = same_name and (old in donors or rival.name != new.name)
            if rival is not old and not outdone and rival.all_added != old.all_added:
                raise uncertain(old, rival)
        self.source[new] = old
        if old.content != new.content and not old.traits & new.traits:
            self.overwritten.append(new)

    def _match_collection(self, before: list[Item], after: list[Item]) -> None:
        stayed = {self.source.get(item) for item in after}
        free = {old for old in before if old not in stayed}
        by_name: dict[object, set[Item]] = defaultdict(set)
        for old in free:
            by_name[old.cls, old.name].add(old)
        interchangeable: dict[object, list[Item]] = defaultdict(list)
        for old in () if any(old.all_added for old in before) else free:
            interchangeable[old.cls, old.content].append(old)
        pairs = {}
        for n, new in enumerate(after):
            if new in self.source:
                continue
            level = before[n] if len(before) == len(after) else None
            namesakes = by_name[new.cls, new.name]
            if equal := interchangeable.get((new.cls, new.content)):
                self.source[new] = equal.pop()
            elif found := _predecessor(new, self._given.donors(new) & free, namesakes, level):
                self._refuse_rivals(found, new)
                pairs[new] = found
        claims = Counter(pairs.values())
        olds = (pairs.get(new) or self.source.get(new) for new in after)
        here = set(before)
        indexes = [old.index for old in olds if old is not None and old in here]
        in_order = all(a <= b for a, b in pairwise(indexes))
        for new, old in pairs.items():
            if claims[old] == 1 and (in_order or old.has_id):
                self.source[new] = old
        _refuse_merging(pairs, free.difference(map(self.source.get, after)))

    def _refuse_rivals(self, old: Item, new: Item) -> None:
        """Another item may have been given this one's name or `id`, as in a renumbering."""
        if new.has_id and new.all_but_id != old.all_but_id:
            gained: set[object] = {new.all_but_id}
        else:
            gained = set() if new.has_id or old in self._given.donors(new) else {*new.traits}
        for trait in gained - old.traits:
            for rival in self._lookalikes.get((new.cls, trait), ()):
                if rival.all_added != old.all_added:
                    raise uncertain(old, rival)


def _refuse_merging(pairs: dict[Item, Item], removed: set[Item]) -> None:
    """One changed item may stand for several that went by its name."""
    changed = {(old.cls, old.name): old for new, old in pairs.items() if new.content != old.content}
    for other in removed:
        old = changed.get((other.cls, other.name))
        if old is not None and old.all_added != other.all_added:
            raise uncertain(old, other)


def _is_another(old: Item, new: Item, donors: set[Item]) -> bool:
    """Whether an object with other text shows no sign of being a changed copy.

    A copy keeps the very objects in the fields that were not changed.
    """
    kept = {name for name, _ in old.traits & new.traits}
    if len(old.telling) < 2 or old in donors or kept.issuperset(old.texts):
        return False
    return not kept or not kept.isdisjoint(name for name, _ in old.own_objects())


def _predecessor(
    new: Item, donors: set[Item], namesakes: set[Item], level: Item | None
) -> Item | None:
    """`level` is the old item at the same position, if the collection's length is the same."""
    if len(donors) > 1:
        return None
    for donor in donors:
        renamed = not namesakes and not new.has_id and bool(new.index) and donor is level
        return donor if donor in namesakes or renamed else None
    if level is not None and level in namesakes and level.content == new.content:
        return level
    if len(namesakes) != 1:
        return None
    (old,) = namesakes
    # A changed copy would have kept the very text, unless that is so short that Python shares it.
    shared = new.texts and not any(name in old.texts for name, _ in old.own_objects())
    return old if new.has_id or (shared and old is level) else None

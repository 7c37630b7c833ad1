"""Whether the objects that an edit seems to have removed may be among those that it inserted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from .given import Given, holdings_of, uncertain
from .items import IN_SET, Item


def check_leftovers(old: Item, new: Item, source: dict[Item, Item], given: Given) -> None:
    """Raises `Uncertain` if an object with added fields has gone and one of its class has come.

    The exception is for a bounded log or a cache: one list or mapping has lost an item, and has
    gained one in another place that goes by another name and has nothing of the first.
    """
    inserted = [item for item in new if item not in source]
    claimed, classes = set(source.values()), {item.cls for item in inserted}
    holdings = {(item.cls, held) for item in inserted for held in holdings_of(item)}
    names = {(item.cls, item.name) for item in inserted}
    homes: dict[type | None, set[object]] = defaultdict(set)
    for item in inserted:
        top = _outermost(item, lambda each: each in source)
        homes[item.cls].add((top.parent and source.get(top.parent), top.path, item.path))
    filled, vacated = _gaps(new, source)
    for item in old:
        if item.cls not in classes or not item.all_added:
            continue
        if (item.cls, vacated.get(item)) in filled:
            raise uncertain(item)
        if item in claimed or claimed.issuperset(each for each in (item, *item) if each.added):
            continue
        top = _outermost(item, lambda each: each in claimed)
        evicted = (
            homes[item.cls] == {(top.parent, top.path, item.path)}
            and any(step.key is not None for step in top.place)
            and (top.has_id or bool(top.texts))
            and len(top.telling) > 1
            and (top.cls, top.name) not in names
            and (top.cls, vacated.get(top)) not in filled
            and not any((item.cls, held) in holdings for held in given.holdings(item))
        )
        if not evicted:
            raise uncertain(item)


def _outermost(item: Item, matched: Callable[[Item], bool]) -> Item:
    """The object that came or went as a whole, with this one inside it."""
    while item.parent is not None and item.parent.parent is not None and not matched(item.parent):
        item = item.parent
    return item


def _gaps(new: Item, source: dict[Item, Item]) -> tuple[set[object], dict[Item, object]]:
    """Where objects were inserted, and where each one was that is no longer in its place.

    A gap is a place, and in a list the nearest item before it that has stayed.
    """
    filled: set[object] = set()
    vacated: dict[Item, object] = {}
    for parent in (new, *new):
        before = source.get(parent)
        for place, group in parent.children.items() if before is not None else ():
            assert before is not None
            olds = before.children.get(place, [])
            stayed = set(olds).intersection(map(source.get, group))
            for item, anchor in _anchored(group, map(source.get, group), stayed):
                if item not in source:
                    filled.add((item.cls, (parent, place, anchor)))
            for item, anchor in _anchored(olds, olds, stayed):
                vacated[item] = parent, place, anchor
    return filled, vacated


def _anchored(
    group: list[Item], olds: Iterable[Item | None], stayed: set[Item]
) -> Iterator[tuple[Item, Item | None]]:
    anchor = None
    for item, old in zip(group, olds, strict=True):
        if old not in stayed:
            yield item, anchor
        elif IN_SET not in item.place:
            anchor = old

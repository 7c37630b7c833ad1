"""Whether an object that an edit seems to have inserted may be an old one that it has changed."""

from collections import defaultdict
from collections.abc import Collection

from .given import Given, uncertain
from .items import Item
from .matching import Matching


def check_leftovers(writes: Collection[Matching], given: Given) -> Item | None:
    """Raises `Uncertain`. Returns one of the removed objects that had added fields, if any.

    It takes all writes of an edit, since a transaction may move an object to another value.
    """
    claimed = {old for write in writes for old in write.source.values()}
    inserted = {item.cls for write in writes for item in write.overwritten}
    filled: dict[object, set[type | None]] = defaultdict(set)  # the classes inserted at a place
    left: list[Item] = []  # old objects that are no longer in their place
    for write in writes:
        stayed = set()
        for item in write.new:
            assert item.parent is not None
            place = write.source.get(item.parent), item.place
            if (old := write.source.get(item)) is None:
                if copied := [each for each in given.donors(item) if each.added]:
                    raise uncertain(*copied)
                inserted.add(item.cls)
                filled[place].add(item.cls)
            elif (old.parent, old.place) == place:
                stayed.add(old)
        left += (item for item in write.old or () if item not in stayed and item.all_added)
    removed = None
    for item in left:
        newcomers = filled[item.parent, item.place]
        if item in claimed:  # it was moved, and may have left a changed copy behind
            if item.cls in newcomers:
                raise uncertain(item)
        elif item.added:
            if newcomers or item.cls in inserted:
                raise uncertain(item)
            removed = item
    return removed

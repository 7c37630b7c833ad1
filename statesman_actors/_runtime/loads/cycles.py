"""Refusing a loader that would wait for its own load, however many others lie between."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from ..._model.errors import LoaderCycleError
from ..._model.records import describe
from ..partition import Partition
from .calling import current_loads
from .load import Load, Phase

_waiting: dict[Partition, list[tuple[Load, Partition]]] = {}
"""What each running loader waits for. A loader may read another root, so all roots share this."""


@contextlib.contextmanager
def asking_for(partition: Partition) -> Iterator[bool]:
    """Note that the running loader waits for the partition. Yields whether a loader is running."""
    askers = {
        load.partition: load for load in current_loads.get(()) if load.phase is not Phase.ENDED
    }
    if not askers:
        yield False
        return
    if (chain := _chain(partition, askers)) is not None:
        names = " -> ".join(describe(link.address) for link in (chain[-1], *chain))
        raise LoaderCycleError(
            f"A loader would wait for itself: {names}. Read one of these with Read.CACHED, or "
            "use the context's `previous`."
        )
    for asker in askers.values():
        _waiting.setdefault(asker.partition, []).append((asker, partition))
    try:
        yield True
    finally:
        for asker in askers.values():
            waits = _waiting[asker.partition]
            waits.remove((asker, partition))
            if not waits:
                del _waiting[asker.partition]


def _chain(start: Partition, goals: Collection[Partition]) -> list[Partition] | None:
    """The partitions from `start` to one of `goals`, if each one's loader waits for the next."""
    reached_from, pending = {start: start}, [start]
    while pending:
        if (partition := pending.pop()) in goals:
            break
        for load, onward in _waiting.get(partition, ()):
            if load.phase is not Phase.ENDED and onward not in reached_from:
                reached_from[onward] = partition
                pending.append(onward)
    else:
        return None
    chain = [partition]
    while chain[-1] is not start:
        chain.append(reached_from[chain[-1]])
    return chain[::-1]

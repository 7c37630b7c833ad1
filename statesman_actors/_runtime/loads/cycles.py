"""Refusing a loader that would wait for its own load, however many others lie between."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..._model.errors import LoaderCycleError
from ..._model.records import describe
from ..partition import Partition
from .fetch import current_load
from .load import Load, Phase

_waiting: dict[Partition, list[tuple[Load, Partition]]] = {}
"""What each running loader waits for. A loader may read another root, so all roots share this."""


@contextlib.contextmanager
def asking_for(partition: Partition) -> Iterator[bool]:
    """Note that the running loader waits for the partition. Yields whether a loader is running."""
    asker = current_load.get(None)
    if asker is None or asker.phase is Phase.ENDED:
        yield False
        return
    if (chain := _chain(partition, asker.partition)) is not None:
        names = " -> ".join(describe(link.address) for link in (asker.partition, *chain))
        raise LoaderCycleError(
            f"A loader would wait for itself: {names}. Read one of these with Read.CACHED, or "
            "use the context's `previous`."
        )
    waits = _waiting.setdefault(asker.partition, [])
    waits.append((asker, partition))
    try:
        yield True
    finally:
        waits.remove((asker, partition))
        if not waits:
            del _waiting[asker.partition]


def _chain(start: Partition, goal: Partition) -> list[Partition] | None:
    """The partitions from `start` to `goal`, if each one's loader waits for the next."""
    reached_from, pending = {start: start}, [start]
    while pending and goal not in reached_from:
        partition = pending.pop()
        for load, onward in _waiting.get(partition, ()):
            if load.phase is not Phase.ENDED and onward not in reached_from:
                reached_from[onward] = partition
                pending.append(onward)
    if goal not in reached_from:
        return None
    chain = [goal]
    while chain[-1] is not start:
        chain.append(reached_from[chain[-1]])
    return chain[::-1]

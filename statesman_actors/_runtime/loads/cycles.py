"""Refusing a loader or a `compute` that would wait for itself, however many others lie between."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Protocol

from ..._model.errors import LoaderCycleError
from ..._model.records import Address, describe
from .calling import current_loads
from .load import Load, Phase


class Party(Protocol):
    """One who waits or is waited for: a partition that loads, or work on a derived one."""

    @property
    def address(self) -> Address: ...


_waiting: dict[Party, list[tuple[Load | None, Party]]] = {}
"""What each party waits for. A loader may read another root, so all roots share this."""

_LOADER = (
    "A loader would wait for itself: {}. Read one of these with Read.CACHED, or use the "
    "context's `previous`."
)
_DERIVED = "A derived state would read itself: {}. Take one of these inputs away."


@contextlib.contextmanager
def asking_for(target: Party) -> Iterator[bool]:
    """Note that the running loader waits for the target. Yields whether a loader is running."""
    askers = [load for load in current_loads.get(()) if load.phase is not Phase.ENDED]
    with contextlib.ExitStack() as waits:
        for asker in askers:  # a batched loader runs for several
            waits.enter_context(waiting_for(asker.partition, target, asker))
        yield bool(askers)


@contextlib.contextmanager
def waiting_for(waiter: Party, target: Party, load: Load | None = None) -> Iterator[None]:
    """Note a wait, or raise if it would never end. That of a `load` ends with the load."""
    if waiter in (came_from := reached_from(target)):
        chain = [waiter]
        while chain[-1] is not target:
            chain.append(came_from[chain[-1]])
        raise cycle_error(chain[::-1], by_loader=load is not None)
    waits = _waiting.setdefault(waiter, [])
    waits.append((load, target))
    try:
        yield
    finally:
        waits.remove((load, target))
        if not waits:
            del _waiting[waiter]


def reached_from(start: Party) -> dict[Party, Party]:
    """`start` and all that it waits for, each with the party through which it was reached."""
    came_from, pending = {start: start}, [start]
    while pending:
        party = pending.pop()
        for load, onward in _waiting.get(party, ()):
            if (load is None or load.phase is not Phase.ENDED) and onward not in came_from:
                came_from[onward] = party
                pending.append(onward)
    return came_from


def cycle_error(chain: Iterable[Party], *, by_loader: bool = False) -> LoaderCycleError:
    """Each of the chain waits for the next, and the last would wait for the first."""
    names = [name for name, _ in groupby(describe(party.address) for party in chain)]
    return LoaderCycleError((_LOADER if by_loader else _DERIVED).format(_around(names)))


def _around(names: list[str]) -> str:
    closed = len(names) > 1 and names[0] == names[-1]
    return " -> ".join(names if closed else [names[-1], *names])

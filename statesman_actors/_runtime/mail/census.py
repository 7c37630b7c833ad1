"""Telling instruments now and then how much work is stored. Only a root with a tracer does it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import trio

from ..._ledger import backlog
from ..._ledger.backlog import Range, Sort, Tally
from ..._model.errors import StatesmanError
from ..states import States
from ..storage import Storage
from ..tracing import Tracing

_EVERY = 10  # seconds


class Census:
    def __init__(
        self, root: str, states: States, storage: Storage, tracing: Tracing, now: Callable[[], int]
    ) -> None:
        self._root, self._paths, self._storage = root, list(states.by_path), storage
        self._tracing, self._now = tracing, now
        self._expected = list(_expected(states))
        self._counting = trio.Lock()

    async def run(self) -> None:
        while self._expected:
            await self.take()
            await trio.sleep(_EVERY)

    async def take(self) -> None:
        """While storage fails nothing is reported, since old numbers would look like good news."""
        if not self._expected:
            return
        async with self._counting:
            tally = Tally(self._expected, self._now())
            try:
                in_use = partial(backlog.in_use, root=self._root, paths=self._paths)
                for cells in await self._storage.read(in_use):
                    await self._count(cells, tally)
            except StatesmanError:
                self._tracing.report(())
            else:
                self._tracing.report(tally.backlogs())

    async def _count(self, cells: Range, tally: Tally) -> None:
        """Each page is a read of its own, so that it holds nothing up."""
        after: str | None = ""
        while after is not None:
            after = tally.add(cells, await self._storage.read(partial(cells.read, after=after)))


def _expected(states: States) -> Iterator[Sort]:
    for state in states:
        if state.state.reducers:
            yield "delayed", "message", ""
            yield from ((status, "message", state.path) for status in ("waiting", "parked"))
        if state.state.effects:
            yield from ((s, "effect", state.path) for s in ("waiting", "parked", "failing"))

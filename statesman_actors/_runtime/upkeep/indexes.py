"""Keeps a root's indexes near the end of the log, and removes those that nobody declares.

No write waits for this, and no answer depends on it: a search reads whatever is not yet listed.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping

import trio

from ..._ledger import entries, unwanted
from ..._ledger.entry_cells import Cursor
from ..._ledger.session import Trouble
from ..._model.errors import StatesmanError
from ..._model.records import Address, describe
from ..._model.times import backoff
from ...providers.protocol import Damaged
from ..commits.committer import Committed
from ..lifetime import Lifetime
from ..states import OpenState
from ..storage import Storage
from ..waiting import Wakeup, for_each
from .catch_up import CatchUp

_REST = 0.25  # seconds between rounds, so that many writes to a partition move its entries once
_LONGEST_REST = 2  # after a long round, since writers are then busy
_POLL = 1  # seconds between looks for the commits of other processes
_REVIEW_EVERY = 3600
_MAX_BACKOFF = 30


class Indexes:
    def __init__(self, by_path: Mapping[str, StateIndexes], lifetime: Lifetime) -> None:
        self.by_path, self._lifetime = by_path, lifetime

    def notice(self, _: Committed | None = None) -> None:
        """Any state's commits lengthen the log that a search has to look through."""
        for indexes in self.by_path.values():
            indexes.look_again()

    def failing(self) -> Iterator[tuple[str, Trouble]]:
        for path, indexes in self.by_path.items():
            if indexes.trouble is not None:
                yield describe((self._lifetime.name, path, "")), indexes.trouble

    async def run(self) -> None:
        for path, indexes in self.by_path.items():
            self._lifetime.spawn(f"{self._lifetime.name}:{path} indexes", indexes.run)

    async def settle(self) -> None:
        await for_each(self.by_path.values(), StateIndexes.round)


class StateIndexes:
    """For a state that declares indexes, or whose storage has some."""

    def __init__(
        self, root: str, state: OpenState, storage: Storage, now: Callable[[], int]
    ) -> None:
        self._state, self._storage, self._now = (root, state.path), storage, now
        self._names = names = list(state.indexer.lists)
        self._catch_up = CatchUp(
            storage, self._state, names, state.indexer.entries, save_every=entries.PAGE // 2
        )
        self._wanted, self._turn = Wakeup(), trio.Lock()
        self._review_at = -math.inf
        self._readable: set[Address] = set()
        self.trouble: Trouble | None = None

    def look_again(self) -> None:
        if self._names:
            self._wanted.set()

    def known(self, name: str) -> Cursor | None:
        return self._catch_up.known(name)

    def list_again(self, address: Address) -> None:
        """Other code could not read this head's fields, and this code can."""
        if len(self._readable) < entries.PAGE * 16:
            self._readable.add(address)
            self._wanted.set()

    async def run(self) -> None:
        failures = 0
        pause = _POLL if self._names and not self._storage.alone else _REVIEW_EVERY
        while True:
            started = trio.current_time()
            await self.round()
            rest = min(max(_REST, 2 * (trio.current_time() - started)), _LONGEST_REST)
            failures = 0 if self.trouble is None else failures + 1
            if not failures:
                with trio.move_on_after(pause):
                    await self._wanted.wait()
            await trio.sleep(backoff(failures, _REST, self._longest_pause()) if failures else rest)
            self._wanted.clear()

    def _longest_pause(self) -> float:
        """Health shows the trouble until the next round, so that soon follows an outage."""
        damaged = self.trouble is not None and isinstance(self.trouble.error, Damaged)
        return _MAX_BACKOFF if damaged else _LONGEST_REST

    async def round(self) -> None:
        try:
            await self._catch_up_to_now()
            await self._list_readable()
            await self._review()
        except StatesmanError as error:
            since = self._now() if self.trouble is None else self.trouble.since
            self.trouble = Trouble(error._about(), since)
        else:
            self.trouble = None

    async def catch_up(self, name: str, goal: int, slack: int) -> None:
        """Take one list to `goal`, for a search, which can do without that.

        It gives up once the log has grown by `slack`: a search follows busy writers more quickly.
        """
        with contextlib.suppress(StatesmanError):
            while self._storage.ledger.writable and self._catch_up.reached[name] < goal:
                if (await self._advance())[1] > goal + slack:
                    break

    async def _catch_up_to_now(self) -> None:
        goal = None
        while self._names and self._storage.ledger.writable:
            reached, tip = await self._advance()
            goal = tip if goal is None else goal
            if reached >= goal:
                break

    async def _advance(self) -> tuple[int, int]:
        async with self._turn:
            return await self._catch_up.advance()

    async def _list_readable(self) -> None:
        addresses, self._readable = sorted(self._readable), set()
        if addresses and self._storage.ledger.writable:
            async with self._turn:
                await self._catch_up.redo(addresses)

    async def _review(self) -> None:
        storage, state, names = self._storage, self._state, self._names
        if trio.current_time() < self._review_at or not storage.ledger.writable:
            return
        now = self._now()
        found = await storage.read(lambda tx: unwanted.review(tx, state, names, now))
        more = found.changed or bool(found.condemned)
        while more:
            more = await storage.write(lambda draft: unwanted.advance(draft.tx, state, names, now))
        self._review_at = trio.current_time() + _REVIEW_EVERY

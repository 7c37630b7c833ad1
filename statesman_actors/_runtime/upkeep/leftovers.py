"""Noticing deletions whose rows are left to remove, because their process ended too soon."""

from __future__ import annotations

import contextlib
import math

import trio

from ..._ledger import removal
from ..._model.errors import StatesmanError
from ...providers.mock_clock import is_mock_clock
from ..storage import Storage
from ..waiting import Announcer, Wakeup

_AFTER = 10  # seconds from learning of another process's commit to the look
_IDLE = 60  # seconds between the looks of a root that learns nothing


class Leftovers:
    def __init__(self, root: str, storage: Storage) -> None:
        self._root, self._storage, self._ledger = root, storage, storage.ledger
        self._looked_to = self._ledger.last_foreign
        self._news = Wakeup()
        self.found = Announcer[None]()

    def notice_use(self, _: object = None) -> None:
        if self._ledger.last_foreign > self._looked_to:
            self._news.set()

    async def run(self) -> None:
        while True:
            with trio.move_on_after(math.inf if is_mock_clock() else _IDLE):
                await self._news.wait()
                await trio.sleep(_AFTER)
            self._news.clear()
            with contextlib.suppress(StatesmanError):  # the next use asks again
                foreign = self._ledger.last_foreign
                if await self._storage.read(lambda tx: removal.pending(tx, self._root)):
                    self.found.announce(None)
                self._looked_to = foreign

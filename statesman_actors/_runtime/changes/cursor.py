"""One process's view of a consumer's stored cursor: registering it, and saving progress."""

from __future__ import annotations

from typing import Literal

import trio
from msgspec.structs import replace

from ..._ledger import catalog, cursors
from ..._ledger.commit import Condition
from ..._ledger.cursors import Cursor, Failure
from ..._ledger.draft import Draft
from ..._model.records import Cell
from ..commits.cells import put_if
from ..commits.committer import Committer
from ..heads import HeadChecker
from .feed import check_start

Start = Literal["beginning", "now"] | int


class Progress:
    """Other processes add states to the cursor, so each save is built on the cell as last seen."""

    def __init__(
        self,
        committer: Committer,
        checker: HeadChecker,
        root: str,
        name: str,
        paths: frozenset[str],
        left_out: frozenset[str],
    ) -> None:
        self._committer, self._checker, self._root = committer, checker, root
        # `left_out` are the states that this root declares and the consumer did not ask for.
        self._paths, self._left_out = paths, left_out
        self.key = cursors.key_for(root, name)
        self.handled: dict[str, int] = {}
        self.failure: Failure | None = None
        self._seen = Cell(self.key, None)
        self._saved: tuple[dict[str, int], Failure | None] = {}, None
        self._saving = trio.Lock()

    @property
    def unsaved(self) -> bool:
        return (self.handled, self.failure) != self._saved

    def register(self, draft: Draft, start: Start) -> None:
        found = catalog.get(draft.tx, self.key)
        if found is None:
            cursor = Cursor({}, [], self._origin(draft, start))
        elif (cursor := cursors.from_cell(found)).origin is None:
            cursor = replace(cursor, origin=0 if start == "beginning" else cursor.position)
        wanted = catalog.cell(self.key, cursor.wanting(self._paths))
        if wanted != found:
            draft.tx.put([wanted])

    async def insist(self, found: Cell) -> None:
        """While standing by, keep pruning from passing a state that another version left out."""
        cursor = cursors.from_cell(found)
        if not self._paths <= set(cursor.paths):
            wanted = catalog.cell(self.key, cursor.wanting(self._paths))
            await put_if(self._committer, [self._unchanged(found)], wanted)

    def resume(self, found: Cell) -> None:
        """Go on from where the last holder of the lease stopped."""
        stored = cursors.from_cell(found)
        positions = stored.wanting(self._paths).positions
        self.handled, self.failure = {path: positions[path] for path in self._paths}, stored.failure
        self._seen, self._saved = found, (self.handled, self.failure)
        if not self._left_out.isdisjoint(stored.paths):  # the first save drops them
            self._saved = {}, None

    def abandon(self) -> None:
        """The lease is lost, and another holder may go further than what is unsaved here."""
        self.handled, self.failure = self._saved

    def advance(self, paths: frozenset[str], position: int) -> None:
        self.handled = self.handled | dict.fromkeys(paths, position)

    def note_failure(self, error: str, since: int, path: str, position: int) -> None:
        since = since if self.failure is None else self.failure.since
        self.failure = Failure(error, since, path, position)

    async def overruled(self) -> bool:
        """Whether an operator has skipped the change that it fails on, or has forgotten it."""
        failure = self.failure
        found = (await self._checker.check((), keys=[self.key])).cells.get(self.key)
        if failure is None or failure != self.failure:
            return False
        return found is None or cursors.from_cell(found).has_passed(failure)

    def end_failure(self) -> None:
        self.failure = None

    async def save(self, held: Condition) -> bool:
        """False if the lease is lost, or the consumer is forgotten."""
        async with self._saving:
            while self.unsaved:
                saving, wanted = (self.handled, self.failure), self.merged(self._seen)
                if await put_if(self._committer, [held, self._unchanged(self._seen)], wanted):
                    self._seen, self._saved = wanted, saving
                    continue
                cells = (await self._checker.check((), keys=[self.key, held.key])).cells
                if self.key not in cells or not held.holds(cells.get(held.key)):
                    return False
                self._seen = cells[self.key]
        return True

    def merged(self, found: Cell) -> Cell:
        """The stored cursor with this process's progress in it."""
        cursor = cursors.from_cell(found).wanting(self._paths)
        if not self._saved[0]:  # the first save
            cursor = cursor.without(self._left_out, self._committer.now())
        failure = None if self.failure and cursor.has_passed(self.failure) else self.failure
        return catalog.cell(self.key, replace(cursor.past(self.handled), failure=failure))

    def _origin(self, draft: Draft, start: Start) -> int:
        if isinstance(start, str):
            return 0 if start == "beginning" else draft.tip.position
        check_start(draft.tx, self._root, self._paths, start)
        return start

    def _unchanged(self, seen: Cell) -> Condition:
        return Condition(self.key, lambda found: found == seen, seen)

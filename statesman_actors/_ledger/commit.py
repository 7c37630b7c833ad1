"""The one shape of a write: guards, records and cells, applied together or not at all."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from .._model.records import Address, Cell, Record
from .._model.withdrawal import Withdrawable
from ..providers.protocol import Damaged, sound_heads
from . import epochs, erasure, pins, prune, queue, receipts, removal
from .draft import Draft
from .guess import Guess, Unguessable
from .receipts import Receipt


class Verdict(enum.Enum):
    APPLIED = enum.auto()
    CONFLICT = enum.auto()  # a guard failed: see `newer`, `failed` and `damage`
    AGAIN = enum.auto()  # it was withdrawn, or waits to be sent again with one that conflicted


APPLIED, _AGAIN = Verdict.APPLIED, Verdict.AGAIN  # every write needs them, and a global is quicker
_NOTHING: Mapping[Address, Any] = MappingProxyType({})
_Empty = tuple[()]


class Condition:
    """A guard on a cell. `likely` is what that cell is expected to be."""

    __slots__ = ("_test", "key", "likely")

    def __init__(
        self, key: str, test: Callable[[Cell | None], bool], likely: Cell | None = None
    ) -> None:
        self.key, self._test, self.likely = key, test, likely

    def expect(self, likely: Cell | None) -> None:
        self.likely = likely

    def holds(self, found: Cell | None) -> bool:
        """`found` is `None` if there is no such cell."""
        return self._test(found)


class Present(Condition):
    """The cell that was `seen` is still there, whatever it holds now."""

    __slots__ = ()

    def __init__(self, seen: Cell) -> None:
        self.key, self.likely = seen.key, seen

    def holds(self, found: Cell | None) -> bool:
        return found is not None


class First(Present):
    """The cell of an item is still there, and its lane holds nothing before it."""

    __slots__ = ()


class Onward(Present):
    """The guard of a commit that ends an effect, and finds out whether its runner can go on.

    If the commit leaves an untried effect of the same class first in the lane, that is `next`.
    Otherwise it also puts the cell from `release`, which gives the lane's lease back.
    """

    __slots__ = ("_name", "front", "next", "release")

    def __init__(self, ending: queue.Found, release: Callable[[], Cell] | None) -> None:
        self.key, self.likely, self._name = ending.cell.key, ending.cell, ending.item.name
        self.release = release
        self.front: Sequence[Cell] | None = None  # the lane's first two cells, before the commit
        self.next: queue.Found | None = None

    def look(self, queued: Sequence[queue.Entry], *, lane_may_be_emptied: bool) -> None:
        front = None if lane_may_be_emptied else self.front
        found = queue.first_without(self.key, front, queued) if front else None
        fits = found is not None and found.item.name == self._name and not found.item.attempts
        self.next = found if fits else None


class Commit(Withdrawable):
    """Records and cells to store, provided that its guards hold.

    `bases` are the revisions that its partitions must still have. No two commits of a batch guard
    the same address.
    """

    __slots__ = (
        *("cells", "checked", "conditions", "damage", "deleted", "erased", "expired", "failed"),
        *("head_only", "held_back", "newer", "queued", "receipts", "records", "size"),
        *("unwritten", "verdict"),
    )

    def __init__(self, checked: int) -> None:
        Withdrawable.__init__(self)
        self.checked = checked
        """The bases reflect every other session's commits up to this position."""
        self.records: list[Record] = []
        self.size = 0

        # Most commits have none of these, and share the empty tuple.
        self.conditions: Collection[Condition] = ()
        self.cells: list[Cell] | _Empty = ()
        self.queued: list[queue.Entry] | _Empty = ()  # the new messages and effects among its cells
        self.receipts: Collection[Receipt] = ()
        self.erased: Sequence[Address] = ()  # blank their records and receipts, empty their lanes
        self.deleted: list[Record] | _Empty = ()  # the deletions among its records
        self.expired: list[Record] | _Empty = ()  # the heads before those that are expiries
        self.unwritten: Mapping[Address, bool] = _NOTHING  # see `epochs.delete_unwritten`
        self.head_only: list[Address] | _Empty = ()  # delete all of their records but the last

        self.verdict = _AGAIN
        self.held_back = False  # whether it has waited for another commit to be rebuilt
        self.newer: Sequence[Record] = ()  # the true heads, where they differ from the bases
        self.failed: Sequence[tuple[Condition, Cell | None]] = ()
        self.damage: Mapping[Address, Damaged] = _NOTHING  # the heads that cannot be read

    @property
    def bases(self) -> list[tuple[Address, int]]:
        raise NotImplementedError

    @property
    def has_more_than_records(self) -> bool:
        """Whether callers could tell that it was stored, even if it appends nothing."""
        return bool(self.queued or self.receipts or self.erased)


class Applied:
    """Where a batch went. Its positions are right only once the draft is committed."""

    __slots__ = ("_draft", "_end", "_start", "lock_kept")

    def __init__(self, draft: Draft, start: int, lock_kept: bool) -> None:
        self._draft, self._start, self._end = draft, start, draft.tip.position
        self.lock_kept = lock_kept

    @property
    def start(self) -> int:
        """The namespace's position before the batch."""
        return self._start + self._draft.shift

    @property
    def end(self) -> int:
        return self._end + self._draft.shift


def apply(draft: Draft, batch: Sequence[Commit]) -> Applied:
    """Judge each commit by itself, and store those that pass."""
    tx, start = draft.tx, draft.tip.position
    live = [commit for commit in batch if commit.take()]
    if isinstance(draft, Guess):
        _tell_guesses(draft, live)
    foreign, damage = draft.foreign, dict[Address, Damaged]()
    bases = [base for commit in live if commit.checked < foreign for base in commit.bases]
    newer = {head.address: head for head in sound_heads(tx, bases, damage)} if bases else {}
    asked = [condition for commit in live for condition in commit.conditions]
    cells = _cells_for(draft, asked) if asked else {}
    if newer or asked or damage:
        live = [commit for commit in live if _judge(commit, newer, cells, damage)]
    # After a conflict, keep the lock so that the batch can be rebuilt before anyone else writes.
    # Not if a condition failed: that may answer a caller, who must wait for a commit (see below).
    # Nor for a commit's second wait, since a lock that lapses each time would starve it.
    if newer and not any(c.failed or c.held_back for c in batch) and tx.keep_lock():
        for commit in live:
            commit.held_back = True
        return Applied(draft, start, True)
    if records := [record for commit in live for record in commit.records]:
        draft.stamp(records)
        tx.append(records)
    else:
        # A repeated call is answered from its stored receipt, which a standby may not have yet.
        # Writing the unchanged tip makes this a real commit, and that waits for the standby.
        tx.set_tip(draft.tip)
        if any(commit.queued or commit.receipts for commit in live):  # an erasure marks itself
            draft.mark()
    extras = [c for c in live if c.cells or c.receipts or c.erased or c.head_only or c.deleted]
    if extras:
        _apply_extras(draft, extras)
    for commit in live:
        commit.verdict = APPLIED
    return Applied(draft, start, False)


def _cells_for(draft: Draft, conditions: Sequence[Condition]) -> dict[str, Cell]:
    """A cell that has to be `First` is found only if it is."""
    tx, found = draft.tx, dict[str, Cell]()
    if lanes := [queue.lane_around(c.key) for c in conditions if type(c) is First]:
        found = {cell.key: cell for cell in tx.between(lanes, 1)}
    keys = {c.key for c in conditions if type(c) is not First}
    if onward := [c for c in conditions if type(c) is Onward]:
        # A plan cannot look at a lane, so its runners do not go on.
        fronts = {} if isinstance(draft, Guess) else queue.fronts(tx, [c.key for c in onward], 2)
        for guard in onward:
            guard.front = fronts.get(guard.key)
            if guard.front and guard.front[0].key == guard.key:
                found[guard.key] = guard.front[0]
                keys.discard(guard.key)
    return found | {cell.key: cell for cell in tx.cells(list(keys))} if keys else found


def _tell_guesses(guess: Guess, commits: Sequence[Commit]) -> None:
    def forget_verdicts() -> None:
        for commit in commits:
            commit.verdict, commit.failed = _AGAIN, ()

    # The first condition on a cell is the one that meets it as it is stored.
    likely = {c.key: c.likely for commit in reversed(commits) for c in commit.conditions}
    guess.expect(likely, forget_verdicts)


def _judge(
    commit: Commit,
    newer: dict[Address, Record],
    cells: dict[str, Cell],
    damage: dict[Address, Damaged],
) -> bool:
    if damage:
        commit.damage = {a: damage[a] for a, _ in commit.bases if a in damage}
    if newer:
        commit.newer = [newer[address] for address, _ in commit.bases if address in newer]
    for condition in commit.conditions:
        if not condition.holds(found := cells.get(condition.key)):
            commit.failed = [*commit.failed, (condition, found)]
    if commit.newer or commit.failed or commit.damage:
        commit.verdict = Verdict.CONFLICT
        return False
    for cell in commit.cells:  # later commits of the batch are judged on these
        if cell.value is None:
            cells.pop(cell.key, None)
        else:
            cells[cell.key] = cell
    return True


def _look_onward(commits: Sequence[Commit]) -> Iterator[Cell]:
    """Yields what releases the leases of the runners that cannot go on."""
    erases = any(commit.erased for commit in commits)
    for commit in commits:
        for guard in commit.conditions:
            if type(guard) is Onward:
                guard.look(commit.queued, lane_may_be_emptied=erases)
                if guard.release and not guard.next:
                    yield guard.release()


def _apply_extras(draft: Draft, commits: Sequence[Commit]) -> None:
    tx = draft.tx
    cells = {cell.key: cell for commit in commits for cell in commit.cells}
    to_cell = draft.receipt_cell if isinstance(draft, Guess) else receipts.to_cell
    issued = [receipt for commit in commits for receipt in commit.receipts]
    cells |= {receipt.key: to_cell(receipt) for receipt in issued}
    cells |= {pin.key: pin for receipt in issued for pin in pins.cells_for(receipt)}
    cells |= {cell.key: cell for cell in _look_onward(commits)}
    tx.put(list(cells.values()))
    head_only = {address for commit in commits for address in commit.head_only}
    if head_only:
        heads = {
            r.address: r.revision for c in commits for r in c.records if r.address in head_only
        }
        prune.trim(tx, list(heads.items()))
    if deleted := [record for commit in commits for record in commit.deleted]:
        if isinstance(draft, Guess):  # a note's key has a position in it
            raise Unguessable
        expired = [head for commit in commits for head in commit.expired]
        epochs.expire(draft, expired)
        removal.note(tx, deleted, {head.address: head.position for head in expired})
    if erased := [address for commit in commits for address in commit.erased]:
        erasure.erase(draft, erased)
        epochs.delete_unwritten(draft, dict(a for c in commits for a in c.unwritten.items()))

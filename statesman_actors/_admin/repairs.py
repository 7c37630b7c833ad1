"""Setting, clearing, erasing and deleting, by the rules that a root's own writes follow.

A change to one partition is a `Repair`. It can be tried on a snapshot, to show what it would do,
and is worked out again under the write lock.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import attrs

from .._ledger import catalog, claims, deletion, epochs, erasure, rewrite
from .._ledger.draft import Draft
from .._ledger.ledger import Ledger
from .._ledger.paged import in_pages
from .._model import checks, writes
from .._model.declarations import State
from .._model.flags import EXPIRED
from .._model.heads import Head
from .._model.policies import Freshness
from .._model.records import Address, Record, describe
from .._model.times import FOREVER
from .._model.values import MISSING, Values
from ..providers.protocol import Reader, head_of
from . import shapes
from .stored import StoredState

_PAGE = 5000  # partitions that one read counts


class Outcome(NamedTuple):
    state: StoredState  # hidden, if it has become so meanwhile
    before: Record  # as a reader took it
    after: Record | None  # `None` if there was nothing to append
    expiry: Record | None = None  # the deletion that comes first, if the partition had expired
    unchecked: tuple[str, ...] = ()


@attrs.frozen
class Repair:
    """`value` is JSON, for `set`. With `unchecked`, the application's own rules may be passed."""

    action: Literal["set", "clear", "erase", "delete"]
    state: StoredState
    address: Address
    expected_revision: int | None = None
    value: str = attrs.field(default="", repr=False)
    unchecked: bool = False

    def preview(self, tx: Reader, now: int) -> Outcome:
        """What it would do. It raises what doing it would."""
        root, path, _ = self.address
        state = self.state.marked(catalog.mark_of(tx, root, path))
        checked = self._checked(tx) if self.action == "set" else None
        base = Head(_rules(state, checked.version if checked else 1), head_of(tx, self.address))
        if self.expected_revision is not None:
            writes.expect(base, self.expected_revision, now)
        before = base.at(now).record
        if checked is None:
            return Outcome(state, before, self._dropping(tx, base, now))
        if before.value is not None and before.version > checked.version:
            raise ValueError(
                f"{describe(self.address)} has a value of version {before.version}, and storage "
                f"knows the type only up to version {checked.version}. Nothing was written."
            )
        start = writes.expire(base, now)
        head = writes.set_(start, (checked.text, len(checked.text.encode()), MISSING), now)
        expiry = None if start is base else start.record
        return Outcome(state, before, head.record, expiry, tuple(checked.unchecked))

    async def apply(self, ledger: Ledger) -> Outcome:
        return await ledger.write(self._store)

    def _checked(self, tx: Reader) -> shapes.Checked:
        checked = shapes.check(tx, self.state.root, self.state.path, self.value)
        if checked.unchecked and not self.unchecked:
            raise ValueError(
                f"Only the application's code can check this value ({', '.join(checked.unchecked)})"
                ". Nothing was written. If you are sure that it would accept it, add --unchecked."
            )
        return checked

    def _dropping(self, tx: Reader, base: Head, now: int) -> Record | None:
        """A name that has nothing stored may be mistyped, so it gets no record."""
        if base.gone(now):
            # Only a record stops a load that cannot be repeated.
            loading = catalog.get(tx, claims.load_lease(self.address)) is not None
            head = writes.delete(base, loading, now) if loading else writes.expire(base, now)
        elif self.action == "delete":
            head = writes.delete(base, False, now)
        else:
            head = (writes.clear if self.action == "clear" else writes.erase)(base, None, now)
        return None if head is base else head.record

    def _store(self, draft: Draft) -> Outcome:
        outcome = self.preview(draft.tx, draft.now)
        records = [r for r in (outcome.expiry, outcome.after) if r is not None]
        expires = any(record.flags & EXPIRED for record in records)
        deletion.append(draft, records, [head_of(draft.tx, self.address)] if expires else ())
        if outcome.after is not None and outcome.state.head_only:
            rewrite.keep_heads_only(draft, [outcome.after])
        if self.action != "set" and not outcome.before.revision:  # a first load may be in flight
            epochs.delete_unwritten(draft, {self.address: False})
        if self.action in ("erase", "delete"):
            erasure.erase(draft, [self.address])
        return outcome


def _rules(state: StoredState, version: int) -> Values:
    """The state as code without its type, loader and timers would declare it."""
    fresh = Freshness() if state.fresh_for == FOREVER else Freshness(state.fresh_for / 1e6)
    lifetime = None if state.kept_for == FOREVER else state.kept_for / 1e6
    declared: State[Any] = State(
        state.path, object, freshness=fresh, version=version, expire_after=lifetime
    )
    return declared._values


async def count(ledger: Ledger, state: StoredState, prefix: str) -> tuple[int, list[str]]:
    """How many partitions have the prefix, and the first few."""

    def page(after: str | None, tx: Reader) -> list[str]:
        where = state.root, state.path
        return deletion.living(tx, where, prefix, after, _PAGE, state.kept_for, ledger.now())

    _check_prefix(state, prefix)
    names = await ledger.read(partial(page, None))
    total, first = len(names), names[:3]
    while len(names) == _PAGE:
        names = await ledger.read(partial(page, names[-1]))
        total += len(names)
    return total, first


async def delete_all(ledger: Ledger, state: StoredState, prefix: str) -> int:
    """Delete every partition with the prefix, a page at a time. Returns how many there were."""
    _check_prefix(state, prefix)
    page = partial(deletion.delete_page, (state.root, state.path, prefix), state.kept_for, False)
    return await in_pages(ledger.write, page)


def _check_prefix(state: StoredState, prefix: str) -> None:
    if state.partitioned is False:
        raise ValueError(f"{state.path} has no partitions. Leave the prefix out.")
    checks.text(prefix, "a prefix", shortest=0)

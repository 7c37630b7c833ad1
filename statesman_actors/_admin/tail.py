"""Following the end of the log from storage alone, for the command line and the inspector."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import attrs

from .._model.records import Record
from ..providers.paging import page_is_full
from ..providers.protocol import Reader
from . import stored
from .stored import StoredState

PAGE = 250


class Page(NamedTuple):
    records: list[tuple[StoredState, Record]]
    skipped: int  # the positions before it that were passed over
    reached: int  # the next page starts after this position
    end: int  # of the log


def start(tx: Reader, after: int | None, recent: int = 0) -> int:
    """The position to follow from: `after`, or else `recent` positions before the end."""
    end = tx.tip().position
    if after is not None and after > end:
        raise ValueError(f"Position {after} is past the head, which is at {end}.")
    return max(0, end - recent) if after is None else after


@attrs.frozen
class Tail:
    """A reader that is more than `most_behind` positions from the end skips to the last page."""

    root: str | None = None
    paths: Collection[str] | None = None
    most_behind: int | None = None
    states: Callable[[Reader], Iterable[StoredState]] = stored.states

    def page(self, tx: Reader, after: int) -> Page:
        """Each page asks anew which states are sensitive. An unknown one counts as sensitive."""
        end = tx.tip().position
        lost = self.most_behind is not None and end - after > self.most_behind
        skipped = end - PAGE - after if lost else 0
        found = tx.log(after + skipped, end, PAGE, self.root, self.paths) if after < end else []
        known = {(state.root, state.path): state for state in self.states(tx)} if found else {}
        records = [
            (known.get(r.address[:2]) or StoredState(*r.address[:2], hidden=True), r) for r in found
        ]
        reached = found[-1].position if page_is_full(found, PAGE) else max(after, end)
        return Page(records, skipped, reached, end)

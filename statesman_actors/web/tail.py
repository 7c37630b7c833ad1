"""Commits as server-sent events.

A stream keeps a position, not a queue, and reads its next page only when the last has been sent.
So a slow client costs one page. One that falls far behind skips, and is told so.
"""

from __future__ import annotations

import msgspec

from .._admin import shown
from .._admin.scans import glance
from .._admin.shown import Shown
from .._admin.stored import StoredState
from .._model.records import OPERATIONS, Record
from ..providers.paging import page_is_full
from ..providers.protocol import Reader
from .access import RECORD, Access, allowed
from .asking import Ask

POLL = 0.25  # seconds
PAGE = 250
BEHIND = 2000
"""The positions that a stream may fall behind before it skips."""


class Tail:
    def __init__(self, ask: Ask, last_event_id: str | None) -> None:
        if last_event_id:
            ask = ask._replace(given={**ask.given, "after": last_event_id})
        self._source, self._path = ask.source, ask.optional("state")
        self._position, self._recent = ask.number("after"), ask.number("recent", 0, BEHIND) or 0

    async def begin(self) -> None:
        """Raises if the request is wrong, which a stream could no longer say with its status."""

        def read(tx: Reader) -> int:
            if self._path is not None:
                self._source.state(tx, self._path)
            return tx.tip().position

        end = await self._source.read(read)
        if self._position is None:
            self._position = max(0, end - self._recent)
        elif self._position > end:
            raise ValueError(f"Position {self._position} is past the head, which is at {end}.")

    async def next_events(self, access: Access) -> bytes:
        self._position, events = await self._source.read(lambda tx: self._read(tx, access))
        return events

    def _read(self, tx: Reader, access: Access) -> tuple[int, bytes]:
        source, end, after = self._source, tx.tip().position, self._position or 0
        skipped = end - PAGE - after if end - after > BEHIND else 0
        paths = None if self._path is None else [self._path]
        page = tx.log(after + skipped, end, PAGE, source.root, paths) if after < end else []
        states = source.states(tx) if page else {}
        events = [event("skipped", {"positions": skipped})] if skipped else []
        for record in page:
            state = states.get(record.address[1]) or StoredState(*record.address[:2], True)
            events.append(
                event("commit", allowed(access, _commit(state, record), RECORD), record.position)
            )
        reached = page[-1].position if page_is_full(page, PAGE) else max(after, end)
        tick = {"position": end, "now": shown.moment(source.ledger.now())}
        return reached, b"".join([*events, event("tick", tick, reached)])


def _commit(state: StoredState, record: Record) -> Shown:
    operation = dict(enumerate(OPERATIONS)).get(record.operation)
    place = {"position": record.position, "path": state.path, "operation": operation}
    return place | shown.row(state, glance(record, record.status))


def event(name: str, data: Shown, position: int | None = None) -> bytes:
    """JSON escapes line breaks, so stored text cannot start an event of its own."""
    place = "" if position is None else f"id: {position}\n"
    return f"{place}event: {name}\ndata: ".encode() + msgspec.json.encode(data) + b"\n\n"

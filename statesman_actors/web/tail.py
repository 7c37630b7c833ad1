"""Commits as server-sent events.

A stream keeps a position, not a queue, and reads its next page only when the last has been sent.
So a slow client costs one page. One that falls far behind skips, and is told so.
"""

from __future__ import annotations

import msgspec

from .._admin import shown, tail
from .._admin.scans import glance
from .._admin.shown import Shown
from .._admin.stored import StoredState
from .._model.records import Record
from ..providers.protocol import Reader
from .access import RECORD, Access, allowed
from .asking import Ask

POLL = 0.25  # seconds
BEHIND = 2000
"""The positions that a stream may fall behind before it skips."""


class Stream:
    def __init__(self, ask: Ask, last_event_id: str | None) -> None:
        resumed = ask._replace(given={"Last-Event-ID": last_event_id})
        self._after = resumed.number("Last-Event-ID") if last_event_id else ask.number("after")
        self._recent, self._position = ask.number("recent", 0, BEHIND) or 0, 0
        self._source, self._path = source, path = ask.source, ask.optional("state")
        paths = None if path is None else [path]
        self._tail = tail.Tail(source.root, paths, BEHIND, lambda tx: source.states(tx).values())

    async def begin(self) -> None:
        """Raises if the request is wrong, which a stream could no longer say with its status."""

        def read(tx: Reader) -> int:
            if self._path is not None:
                self._source.state(tx, self._path)
            return tail.start(tx, self._after, self._recent)

        self._position = await self._source.read(read)

    async def next_events(self, access: Access) -> bytes:
        self._position, events = await self._source.read(lambda tx: self._read(tx, access))
        return events

    def _read(self, tx: Reader, access: Access) -> tuple[int, bytes]:
        page = self._tail.page(tx, self._position)
        events = [event("skipped", {"positions": page.skipped})] if page.skipped else []
        for state, record in page.records:
            commit = allowed(access, _commit(state, record), RECORD)
            events.append(event("commit", commit, record.position))
        tick = {"position": page.end, "now": shown.moment(self._source.ledger.now())}
        return page.reached, b"".join([*events, event("tick", tick, page.reached)])


def _commit(state: StoredState, record: Record) -> Shown:
    operation = shown.operation_of(record)
    place = {"position": record.position, "path": state.path, "operation": operation}
    return place | shown.row(state, glance(record, record.status))


def event(name: str, data: Shown, position: int | None = None) -> bytes:
    """JSON escapes line breaks, so stored text cannot start an event of its own."""
    place = "" if position is None else f"id: {position}\n"
    return f"{place}event: {name}\ndata: ".encode() + msgspec.json.encode(data) + b"\n\n"

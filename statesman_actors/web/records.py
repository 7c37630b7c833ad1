"""The answers about partitions and their records. None runs a loader or writes."""

from __future__ import annotations

import msgspec

from .._admin import shown
from .._admin.indexes import Finding
from .._admin.scans import Listing, glance
from .._admin.shown import Shown
from .._admin.stored import StoredState
from .._admin.summary import STATUSES
from .._model.queries import Between
from .._model.status import status_at
from ..providers.inspection import Glance
from ..providers.protocol import Reader, head_of
from .access import RECORD, Access, allowed
from .asking import Ask

LISTING_SECONDS = 1.0
"""After so long a list is answered with what it has, and with where to go on."""

_HISTORY_BYTES = 256 * 1024
_MOST_CHANGES = 200


async def partitions(ask: Ask) -> Shown:
    if "where" in ask.given:
        return await _by_index(ask)
    source, path, status, limit = ask.source, ask.text("state"), ask.optional("status"), ask.limit()
    prefix, after = ask.name("prefix") or "", ask.name("after")
    if status is not None and status not in STATUSES:
        raise ValueError(f"status must be one of: {', '.join(STATUSES)}.")

    def start(tx: Reader) -> Listing:
        state, now = source.state(tx, path), source.ledger.now()
        return Listing(state, now, prefix=prefix, status=status, after=after, limit=limit)

    question = "list", path, prefix, status, after, limit
    page = await source.long_reads.run(question, start, seconds=LISTING_SECONDS)
    return {"partitions": _rows(ask, page.state, page.found), "next_after": page.after}


async def _by_index(ask: Ask) -> Shown:
    ask.require(Access.VALUES, "A search by index reveals values, so it")
    if ask.given.keys() & {"prefix", "status"}:
        raise ValueError("where excludes prefix and status.")
    source, path, where, limit = ask.source, ask.text("state"), ask.text("where"), ask.limit()
    wanted, after, now = _where(where), ask.optional("after"), source.ledger.now()
    if after is not None and not (after.isascii() and "\0" not in after):
        raise ValueError("after must be the next_after of the page before.")

    def start(tx: Reader) -> Finding:
        try:
            return Finding(tx, source.state(tx, path), wanted, after, limit, now)
        except TypeError as error:
            raise ValueError(str(error)) from None

    finding = await source.long_reads.run(("find", path, where, after, limit), start)
    found, state = finding.found(), finding.state
    heads = [glance(head, status_at(head, state.fresh_for, now)) for head in found.heads]
    rows = _rows(ask, state, heads)
    return {"partitions": rows, "next_after": found.after, "unsure": found.unsure}


def _where(text: str) -> dict[str, object]:
    def condition(given: object) -> object:
        if isinstance(given, dict) and given.keys() <= {"low", "high"}:
            return Between(**given)
        return given

    try:
        fields = msgspec.json.decode(text, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"where must be a JSON object: {error}") from None
    return {name: condition(given) for name, given in fields.items()}


def _rows(ask: Ask, state: StoredState, heads: list[Glance]) -> list[Shown]:
    return [allowed(ask.access, shown.row(state, head), RECORD) for head in heads]


async def head(ask: Ask) -> Shown:
    source, path, partition = ask.source, ask.text("state"), ask.optional("partition")

    def read(tx: Reader) -> Shown:
        state, now = source.state(tx, path), source.ledger.now()
        record = state.seen(head_of(tx, state.address(partition)), now)
        return shown.show(state, record, now) | {"timers": shown.timers(tx, state, record)}

    return allowed(ask.access, await source.read(read), RECORD)


async def history(ask: Ask) -> Shown:
    source, path, partition = ask.source, ask.text("state"), ask.optional("partition")
    before, limit, diff = ask.number("before", 1), ask.limit(25), ask.access >= Access.VALUES

    def read(tx: Reader) -> tuple[list[Shown], bool]:
        state, now = source.state(tx, path), source.ledger.now()
        wanted = state, state.address(partition), before, limit
        return shown.history_page(tx, *wanted, diff=diff, now=now, most_bytes=_HISTORY_BYTES)

    page, more = await source.read(read)
    revisions = [allowed(ask.access, _with_few_changes(each), RECORD) for each in page]
    return {"revisions": revisions, "next_before": page[-1]["revision"] if more else None}


def _with_few_changes(record: Shown) -> Shown:
    changes = record.get("changes")
    left_out = max(0, len(changes or ()) - _MOST_CHANGES)
    return record | {"changes": changes and changes[:_MOST_CHANGES], "more_changes": left_out}

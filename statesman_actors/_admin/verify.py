"""The invariants of a ledger, checked against everything that it stores and indexes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial

import attrs

from .._ledger import entry_cells, pins
from .._model.checks import MAX_NUMBER
from .._model.errors import ProviderError
from .._model.records import Address, describe
from ..providers.inspection import Inspector
from ..providers.protocol import Damaged, Provider, Reader
from .indexes import misindexed
from .invariants import MAX_PROBLEMS, Audit, about_cell
from .latest import Last, Latest
from .survey import PAGE, Check, cancellable, cell_pages, record_pages, visit_for_long_read

_UNSEEN: Last = 0, 0, False, None


@attrs.frozen
class Verification:
    """What `verify` went through, and the first 100 problems that it found."""

    records: int
    partitions: int
    cells: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


async def verify(provider: Provider) -> Verification:
    """Check one snapshot of the provider's namespace. Writers may run meanwhile."""
    async with visit_for_long_read(provider) as ledger:
        return await cancellable(ledger.read, partial(_verify, ledger.now()))


def _verify(now: int, tx: Reader, check: Check) -> Verification:
    problems: list[str] = []
    with contextlib.closing(Audit()) as audit:
        try:
            for problem in _problems(tx, check, audit, now):
                problems.append(problem)
                if len(problems) == MAX_PROBLEMS:
                    break
        except ProviderError as error:
            if not problems and not isinstance(error, Damaged):
                raise
            problems.append(f"the check could not go on: {error}")
    counts = audit.record_count, audit.partition_count, audit.cell_count
    return Verification(*counts, tuple(problems))


def _problems(tx: Reader, check: Check, audit: Audit, now: int) -> Iterator[str]:
    if inspector := Inspector.of(tx):
        yield from inspector.damage()
    after = 0
    try:
        for records in record_pages(tx, check):
            yield from (problem.text for problem in audit.records(records))
            after = records[-1].position
    except Damaged:
        yield f"the first record after position {_last_readable(tx, after)} cannot be read"
        raise
    for cells in cell_pages(tx, check):
        yield from (problem.text for problem in audit.cells(cells))
        for key, text in (*entry_cells.disagreements(tx, cells), *pins.missing(tx, cells, now)):
            yield about_cell(key, text).text
    yield from (problem.text for problem in audit.end(tx.tip()))
    for root, path in sorted(audit.states):
        yield from _timers(tx, check, audit.latest, root, path)
        yield from _heads(tx, check, audit.latest, root, path)
        yield from misindexed(tx, check, root, path)


def _last_readable(tx: Reader, after: int) -> int:
    """Narrows a page that does not decode down to one record."""
    with contextlib.suppress(Damaged):
        while found := tx.log(after, MAX_NUMBER, 1):
            after = found[0].position
    return after


def _timers(tx: Reader, check: Check, latest: Latest, root: str, path: str) -> Iterator[str]:
    """Check the timer index. Its timers leave `latest`, where `_heads` finds the missing ones."""
    after = -MAX_NUMBER, ""
    while page := tx.due(root, path, after, PAGE):
        check()
        seen = latest.covering((root, path, name) for _, name in page)
        for due, name in page:
            revision, end, erased, pending = seen.get((root, path, name), _UNSEEN)
            seen[root, path, name] = revision, end, erased, None
            if due != pending:
                yield _wrong_timer((root, path, name))
        after = page[-1]


def _heads(tx: Reader, check: Check, latest: Latest, root: str, path: str) -> Iterator[str]:
    after = None
    while page := tx.partitions(root, path, "", after, PAGE):
        check()
        seen = latest.covering(head.address for head in page)
        for head in page:
            newest, _, _, pending = seen.get(head.address, _UNSEEN)
            if head.revision != newest:
                yield (
                    f"{describe(head.address)}: its head is revision {head.revision}, "
                    f"but its newest record is revision {newest}"
                )
            if pending is not None:
                yield _wrong_timer(head.address)
        after = page[-1].address[2]


def _wrong_timer(address: Address) -> str:
    return f"{describe(address)}: the timer index disagrees with its head"

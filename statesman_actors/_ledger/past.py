"""Reading the past: history, and as-of answers that are exact or refused."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from .._model.errors import HistoryNotRetainedError
from .._model.flags import FIRST, VACANT
from .._model.policies import Retention
from .._model.records import DELETED, Address, Extent, Floor, Record, absent, describe, vacancy
from .._model.status import is_gone
from .._model.times import FOREVER, micros, to_datetime
from ..providers.paging import PAGE_BYTES, chunks
from ..providers.protocol import Pairs, Provider, Reader, extent, head_of
from . import prune, removal, skew, window
from .catalog import stored_retention

_PAGE = 1000
_FOLLOWING_BYTES = 1024 * 1024


def history(
    tx: Reader,
    address: Address,
    limit: int,
    before: int | None,
    kept_for: int = FOREVER,
    now: int = 0,
) -> list[Record]:
    """Stored records below revision `before`, newest first, back to the last deletion."""
    head = head_of(tx, address)
    newest = 0 if is_gone(head, kept_for, now) else head.revision
    if before is not None:
        newest = min(newest, before - 1)
    revisions = range(newest, 0, -1)[:limit]
    found: list[Record] = []
    for start in range(0, len(revisions), _PAGE):
        wanted = revisions[start : start + _PAGE]
        page = tx.records([(address, revision) for revision in wanted])
        newest_first = sorted(page, key=lambda record: -record.revision)
        found += itertools.takewhile(lambda record: record.operation != DELETED, newest_first)
        if len(found) < start + len(wanted):
            break
    return found


def following(
    tx: Reader, address: Address, revision: int, most: int, *, gone: bool = False
) -> list[Record]:
    """A page of the records right after a revision, oldest first. Empty if the next is pruned.

    If the partition was `gone` at that revision, the next may be any higher one.
    """
    page = tx.records([(address, revision + 1)])
    if not page and gone and (gap := removed_deletion(tx, address)) and gap.revision > revision:
        return following(tx, address, gap.revision, max(1, most - (gap.revision - revision)))
    if page and most > 1:
        fits = tx.locate("offset", [(address, page[0].offset + _FOLLOWING_BYTES)])[address]
        last = min(fits, revision + most, revision + _PAGE)
        page += tx.records([(address, n) for n in range(revision + 2, last + 1)])
    return sorted(page, key=lambda record: record.revision)


def pruned_upto(tx: Reader, address: Address) -> int:
    """The partition's last revision that has been removed, or 0."""
    return tx.locate("position", [(address, 0)])[address]


def lost_upto(tx: Reader, address: Address) -> int:
    """`pruned_upto`, but 0 if all that was removed came before a deletion."""
    return 0 if removed_deletion(tx, address) else pruned_upto(tx, address)


def removed_deletion(tx: Reader, address: Address) -> Record | None:
    """What stands for the time before the oldest stored record, if the partition was gone then."""
    oldest = tx.records([(address, pruned_upto(tx, address) + 1)])
    if not oldest:
        return head if (head := head_of(tx, address)).flags & VACANT else None
    first = oldest[0]
    if not first.flags & FIRST:
        return None
    return vacancy(address, Floor(first.revision - 1, time=first.time))


def preceding(
    tx: Reader, address: Address, before: int | None, most: int, most_bytes: int | None = None
) -> list[Record]:
    """A page of the records below revision `before`, newest first, and one more to compare with.

    If there are two or more such records, at least two are returned, however large they are.
    """
    for newest in history(tx, address, 1, before):
        start = newest.offset - (most_bytes or PAGE_BYTES)
        oldest = tx.locate("offset", [(address, start)])[address]
        count = max(1, min(most, newest.revision - oldest))
        return [newest, *history(tx, address, count, newest.revision)]
    return []


def unsupported(provider: Provider | str) -> HistoryNotRetainedError:
    return HistoryNotRetainedError(
        f"{provider} does not answer as-of reads. Declare a retention without revert_only, and "
        "pass requires=['as_of'] to open_root to learn this at start-up.",
        "unsupported",
    )


class Past:
    """The namespace as it stood at one position or time.

    `retentions` is what each path keeps by its own declaration.
    """

    def __init__(
        self,
        tx: Reader,
        retentions: Mapping[str, Retention],
        now: int,
        *,
        position: int | None = None,
        time: int | None = None,
    ) -> None:
        self._tx, self._retentions, self._now = tx, retentions, now
        self._position, self._time = position, time
        self._tip = tip = tx.tip()
        self.stored = stored_retention(tx)
        self._floors: dict[Retention, tuple[int, bool]] = {}
        if position is not None and position > tip.position:
            raise ValueError(f"position {position} is past the head, which is at {tip.position}")
        if time is not None and time > max(now, tip.time):
            raise ValueError(f"{to_datetime(time).isoformat()} is in the future")

    def read(self, addresses: Sequence[Address]) -> list[Record]:
        """An as-of read: the record that each address had, in order."""
        if self.stored.revert_only:
            raise unsupported("This storage")
        found = self._tx.heads([(address, 0) for address in set(addresses)])
        heads = {head.address: extent(head) for head in found if not head.flags & VACANT}
        for address in {h.address[:2]: h.address for h in found if h.flags & VACANT}.values():
            self.check_removals(*address[:2], describe(address), heads.values())
        return self.records([heads.get(address, Extent(address, 0, 0, 0)) for address in addresses])

    def records(self, heads: Sequence[Extent], among: Collection[Extent] = ()) -> list[Record]:
        """`heads` may be one page of `among`. A refusal names the range that suits all of it."""
        tx, among = self._tx, among or heads
        if self._position is not None:
            revisions = tx.locate("commit_end", [(head.address, self._position) for head in heads])
        else:
            assert self._time is not None
            revisions = tx.locate("time", [(head.address, self._time) for head in heads])
        found = {r.address: r for r in tx.records([p for p in revisions.items() if p[1]])}
        unmade = self._not_made_yet([p for p in revisions.items() if p[1] and p[0] not in found])
        for address, oldest in self._first_kept(heads).items():
            revision = revisions[address]
            cut = max(revision, 1) < oldest or (revision and address not in found)
            cut = cut and address not in unmade
            if cut or not self._floor(address[1])[1]:
                raise self._outside(address[1], describe(address), among)
        if self._time is not None:
            self._check_clocks(self._time, revisions, among)
        return [found.get(head.address) or absent(head.address) for head in heads]

    def check(self, path: str, subject: str, among: Collection[Extent] = ()) -> None:
        """Refuse a moment that lies before the window of the whole state."""
        if not self._floor(path)[1]:
            raise self._outside(path, subject, among)

    def check_removals(self, root: str, path: str, subject: str, among: Collection[Extent]) -> None:
        """Refuse a moment at which a partition may have been there that is now removed."""
        last = removal.floor_of(self._tx, root, path).position
        if not self._reaches(last):
            raise self._outside(path, subject, among, last)

    def _not_made_yet(self, missing: Pairs) -> set[Address]:
        """Of the partitions whose record for the moment is missing, those that were absent then.

        That is certain if the next record made the partition anew, and everything that its state
        has lost came before the moment.
        """
        following = self._tx.records([(address, revision + 1) for address, revision in missing])
        first = {record.address for record in following if record.flags & FIRST}
        states = {address[:2] for address in first}
        known = {s for s in states if self._reaches(prune.gapless_after(self._tx, s[0], s[1:]))}
        return {address for address in first if address[:2] in known}

    def _reaches(self, position: int) -> bool:
        """Whether the moment is certain to be at or after a position, whose record may be gone."""
        if self._time is None or not position:
            return (self._position or 0) >= position
        following = self._tx.stamp(position)
        return self._time >= (self._tip.time if following is None else following.time)

    def _check_clocks(
        self, time: int, revisions: Mapping[Address, int], among: Collection[Extent]
    ) -> None:
        """Refuse if clock skew leaves open whether later revisions were committed by `time`."""
        doubtful = skew.spans(self._tx, self._tip, self._now)
        for record in self._soon_after(time, revisions):
            if skew.may_precede(record, time, doubtful):
                raise HistoryNotRetainedError(
                    f"{describe(record.address)} as of {to_datetime(time).isoformat()} is not "
                    "known, because the writers' clocks disagreed then. Ask by position.",
                    "outside-window",
                    range(self._start(record.address[1], among), self._tip.position + 1),
                )

    def _soon_after(self, time: int, revisions: Mapping[Address, int]) -> Iterator[Record]:
        """The later revisions, up to the first that is further from `time` than clocks may be."""
        near = self._tx.locate("time", [(a, time + skew.TOLERANCE) for a in revisions])
        later = ((a, m) for a, n in revisions.items() for m in range(n + 1, near[a] + 2))
        for page in chunks(later, max(len(revisions), _PAGE)):
            yield from self._tx.records(page)

    def _first_kept(self, heads: Collection[Extent]) -> dict[Address, int]:
        kept: dict[Address, int] = {}
        for path in sorted({head.address[1] for head in heads}):
            own = [head for head in heads if head.address[1] == path]
            kept |= window.first_kept(self._tx, self._retention(path), own)
        return kept

    def _retention(self, path: str) -> Retention:
        own = self._retentions.get(path)
        return self.stored.narrowed(own) if own else self.stored

    def _floor(self, path: str) -> tuple[int, bool]:
        """The oldest position in the state's window, and whether the moment is in it."""
        retention = self._retention(path)
        if retention not in self._floors:
            floor = window.floor(self._tx, retention, self._now, self._tip.position)
            self._floors[retention] = floor, self._inside(retention, floor)
        return self._floors[retention]

    def _inside(self, retention: Retention, floor: int) -> bool:
        if self._time is None:
            return self._position is not None and self._position >= floor
        if retention.seconds is not None and self._time < self._now - micros(retention.seconds):
            return False
        return (
            not floor or self._time >= window.last_within(self._tx, "commit_end", floor, floor).time
        )

    def _start(self, path: str, heads: Collection[Extent]) -> int:
        """The oldest position at which the state, and every one of the partitions, is retained."""
        kept = self._first_kept(heads)
        trimmed = self._tx.locate("position", [(address, 0) for address in kept])
        oldest = ((address, max(first, trimmed[address] + 1)) for address, first in kept.items())
        cut = [pair for pair in oldest if pair[1] > 1]
        start = max(self._floor(p)[0] for p in {path, *(address[1] for address in kept)})
        for page in chunks(cut, _PAGE):
            start = max([start, *(record.commit_end for record in self._tx.records(page))])
        return start

    def _outside(
        self, path: str, subject: str, heads: Collection[Extent], least: int = 0
    ) -> HistoryNotRetainedError:
        start = max(least, self._start(path, heads))
        moment = self._position if self._time is None else to_datetime(self._time).isoformat()
        return HistoryNotRetainedError(
            f"{subject} as of {moment} is outside the retained history, which covers positions "
            f"{start} to {self._tip.position}. Ask for a later moment, or retain more.",
            "outside-window",
            range(start, self._tip.position + 1),
        )

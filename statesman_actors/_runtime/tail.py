"""The end of the log, for watches and feeds. It polls only while someone subscribes."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import trio

from .._ledger import prune
from .._model import keys
from .._model.errors import StatesmanError
from .._model.heads import Head
from .._model.records import Address, Cell, Record, Tip, absent
from .._model.times import backoff
from ..providers.protocol import Reader, page_is_full
from .slot import Slot
from .waiting import Bell, Shared

if TYPE_CHECKING:
    from .runtime import Runtime

POLL = 0.02
"""Seconds between looks for other processes' commits."""

_PAGE = 1000
_SPAN = 100_000  # positions that one page searches for its states


class Query(NamedTuple):
    after: int
    paths: frozenset[str]
    with_previous: bool


class Page(NamedTuple):
    heads: list[Head]
    previous: list[Head | None]  # for each of them, if asked for; `None` where it is pruned
    reached: int  # it holds every stored record of the paths up to here
    gapless_after: int
    end: int
    erasures: int  # the tail's count when it was read


class Tail:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.position = 0
        self.subscribers = 0
        self.watched: set[Slot] = set()
        self.erasures = 0  # pages read before one are read again
        self._last_erasure: Cell | None = None
        self._foreign = 0  # other processes' erasures are known up to here
        self.grown = trio.lowlevel.ParkingLot()
        self._bell = Bell()
        self._doubt = False
        self._reading: dict[Query, Shared[Page]] = {}

    def subscribe(self) -> None:
        self.subscribers += 1
        self._bell.ring()

    def doubt(self) -> None:
        """Something may have been committed that nothing has published."""
        self._doubt = True
        self._bell.ring()
        self._runtime.timers.expect(0)

    def advance(self, position: int) -> None:
        if position > self.position:
            self.position = position
            if self.grown:
                self.grown.unpark_all()

    async def catch_up(self, slots: Collection[Slot] = ()) -> None:
        """Publish what others have committed to the watched slots, and to these."""
        checker = self._runtime.checker
        position, foreign = await checker.look()
        behind = [slot for slot in self.watched if slot.checked < foreign]
        behind += [slot for slot in slots if 0 <= slot.checked < foreign]
        self.advance(position)
        if behind or (self.subscribers and foreign > self._foreign):
            sight = await checker.survey(behind, keys=[keys.ERASED])
            self._foreign = sight.foreign
            if (erasure := sight.cells.get(keys.ERASED)) != self._last_erasure:
                self._last_erasure = erasure
                self.erasures += 1

    async def page(self, query: Query) -> Page:
        """Subscribers at the same place share one read, and one decoding of immutable values."""
        self._runtime.check_open()
        if query not in self._reading:
            self._reading[query] = Shared()
            self._runtime.spawn(partial(self._read, query), f"{self._runtime.name} page")
        return await self._reading[query].wait()

    async def run(self) -> None:
        shared, failures = self._runtime.ledger.provider.shared, 0
        try:
            while True:
                while not (self._doubt or (self.subscribers and shared)):
                    await self._bell.wait()
                started, self._doubt = trio.current_time(), False
                try:
                    await self.catch_up()
                    failures = 0
                except StatesmanError:
                    self._doubt, failures = self.subscribers > 0, failures + 1
                spent = min(trio.current_time() - started, 1)
                await trio.sleep(backoff(failures, POLL, 1) if failures else max(POLL, spent))
        finally:
            self.grown.unpark_all()
            for slot in self.watched:
                assert slot.audience is not None
                slot.audience.news.unpark_all()

    async def _read(self, query: Query) -> None:
        runtime, answer = self._runtime, self._reading[query]
        try:
            erasures = None
            while erasures != self.erasures:
                erasures = self.erasures
                found = await runtime.ledger.read_at_tip(partial(_read_page, runtime.name, query))
            answer.resolve(self._page(query, *found))
        except Exception as error:
            answer.fail(runtime.storage_failed(error))
        finally:
            del self._reading[query]
            answer.fail(runtime.closed_error())

    def _page(
        self,
        query: Query,
        records: list[Record],
        before: list[Record],
        reached: int,
        gapless: int,
        end: int,
    ) -> Page:
        values = {path: self._runtime.kinds[path].state._values for path in query.paths}
        heads = [Head(values[record.address[1]], record) for record in records]
        previous = []
        if query.with_previous:
            last = {record.address: Head(values[record.address[1]], record) for record in before}
            for head in heads:
                previous.append(last.get(head.record.address))
                last[head.record.address] = head
        self.advance(end)
        return Page(heads, previous, reached, gapless, end, self.erasures)


def _read_page(
    root: str, query: Query, tx: Reader, tip: Tip
) -> tuple[list[Record], list[Record], int, int, int]:
    end = tip.position
    upto = max(query.after, min(end, query.after + _SPAN))
    records = tx.log(query.after, upto, _PAGE, root, query.paths)
    before = []
    if query.with_previous:
        first: dict[Address, int] = {
            record.address: record.revision for record in reversed(records)
        }
        before = tx.records([(address, n - 1) for address, n in first.items() if n > 1])
        before += [absent(address) for address, n in first.items() if n == 1]
    reached = records[-1].position if page_is_full(records, _PAGE) else upto
    return records, before, reached, prune.gapless_after(tx, root, query.paths), end

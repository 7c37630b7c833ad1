"""Storage in this process's memory, for tests and for state that need not outlive it."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import TypeVar

from sortedcontainers import SortedDict, SortedList

from .._model import keys
from .._model.policies import Retention
from .._model.records import Address, Cell, Extent, Record, Tip, tombstone
from .paging import first_page
from .protocol import KEEP_ALL, Pairs, Provider, Ranges, Reader, Writer, extent, vacancies

T = TypeVar("T")


class MemoryProvider(Provider):
    """Keeps its ledger for as long as the object lives, across any number of opens.

    It uses no threads, so Trio's autojumping clock works with it.
    """

    shared = False

    def __init__(self, *, retention: Retention = KEEP_ALL) -> None:
        super().__init__(retention=retention)
        self._store = MemoryStore()

    def __repr__(self) -> str:
        return "MemoryProvider()"

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def read(self, work: Callable[[Reader], T]) -> T:
        return work(self._store)

    async def write(self, work: Callable[[Writer], T]) -> T:
        return self._store.atomically(work)

    def peek(self) -> Tip:
        return self._store.tip()


class MemoryStore(Writer):
    """The tables. Work on them is synchronous, so it needs neither lock nor snapshot."""

    def __init__(self) -> None:
        self._tip = Tip()
        self._log: dict[int, Record] = {}
        self._positions: list[int] = []  # sorted; trimmed ones stay until they are the majority
        self._histories: dict[Address, dict[int, Record]] = {}
        self._heads: dict[Address, Record] = {}
        self._addresses: SortedList[Address] = SortedList()
        self._deadlines: SortedList[tuple[str, str, int, str]] = SortedList()
        self._cells: SortedDict[str, Cell] = SortedDict()
        self._expiries: SortedList[tuple[int, str]] = SortedList()
        self._undo: deque[Callable[[], object]] = deque()

    def atomically(self, work: Callable[[Writer], T]) -> T:
        tip = self._tip
        try:
            return work(self)
        except BaseException:
            self._tip = tip
            for undo in reversed(self._undo):
                undo()
            raise
        finally:
            self._undo.clear()
            if len(self._positions) > 2 * len(self._log):
                self._positions = [p for p in self._positions if p in self._log]

    def tip(self) -> Tip:
        return self._tip

    def heads(self, known: Pairs) -> list[Record]:
        get = self._heads.get
        found = [h for a, revision in known if (h := get(a)) is not None and h.revision != revision]
        if keys.REMOVED in self._cells:
            found += vacancies(self, [pair for pair in known if get(pair[0]) is None])
        return found

    def records(self, wanted: Pairs) -> list[Record]:
        found = (self._histories.get(address, {}).get(revision) for address, revision in wanted)
        return [record for record in found if record is not None]

    def log(
        self,
        after: int,
        upto: int,
        limit: int,
        root: str | None = None,
        paths: Collection[str] | None = None,
    ) -> list[Record]:
        positions = self._positions
        span = range(bisect_right(positions, after), bisect_right(positions, upto))
        matching = (
            record
            for index in span
            if (record := self._log.get(positions[index])) is not None
            and (root is None or record.address[0] == root)
            and (paths is None or record.address[1] in paths)
        )
        return first_page(matching, limit)

    def partitions(
        self, root: str, path: str, prefix: str, after: str | None, limit: int
    ) -> list[Extent]:
        onward = self._addresses.irange((root, path, _start(prefix, after)))
        found = _first(onward, lambda a: a[:2] == (root, path) and a[2].startswith(prefix), limit)
        return [extent(self._heads[address]) for address in found]

    def due(
        self, root: str, path: str, after: tuple[int, str], limit: int
    ) -> list[tuple[int, str]]:
        onward = self._deadlines.irange((root, path, *after), inclusive=(False, True))
        return [entry[2:] for entry in _first(onward, lambda e: e[:2] == (root, path), limit)]

    def cells(self, keys: Sequence[str]) -> list[Cell]:
        return [self._cells[key] for key in keys if key in self._cells]

    def scan(self, prefix: str, after: str | None, limit: int) -> list[Cell]:
        onward = self._cells.irange(_start(prefix, after))
        return [self._cells[key] for key in _first(onward, lambda k: k.startswith(prefix), limit)]

    def between(self, ranges: Ranges, limit: int) -> list[Cell]:
        cells = self._cells
        inside = (cells.irange(low, high, (False, False)) for low, high in sorted(ranges))
        return [cells[key] for some in inside for key in islice(some, limit)]

    def set_tip(self, tip: Tip) -> None:
        self._tip = tip

    def append(self, records: Sequence[Record]) -> None:
        self._undo.append(partial(self._unappend, records))
        for record in records:
            address = record.address
            head = self._heads.get(address)
            if head is None:
                self._histories[address] = {}
                self._addresses.add(address)
            elif head.due is not None or record.due is not None:
                self._unschedule(head)
            self._heads[address] = self._log[record.position] = record
            self._histories[address][record.revision] = record
            self._positions.append(record.position)
            if record.due is not None:
                self._schedule(record)

    def trim(self, first_kept: Pairs) -> int:
        gone: list[Record] = []
        for address, kept in first_kept:
            history = self._histories.get(address, {})
            while (record := history.pop(kept := kept - 1, None)) is not None:
                del self._log[record.position]
                gone.append(record)
        self._undo.append(partial(self._place, gone))
        return max((record.position for record in gone), default=0)

    def blank(self, address: Address) -> None:
        records = list(self._histories.get(address, {}).values())
        self._undo.append(partial(self._place, records))
        self._place(map(tombstone, records))

    def remove(self, addresses: Sequence[Address]) -> bool:
        for address in addresses:
            if (history := self._histories.pop(address, None)) is not None:
                self._undo.append(partial(self._restore, head := self._heads.pop(address), history))
                self._unschedule(head)
                self._addresses.remove(address)
                for record in history.values():
                    del self._log[record.position]
        return True

    def put(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            self._undo.append(partial(self._put, self._put(cell)))

    def expire(self, now: int, limit: int) -> int:
        gone = [Cell(key, None) for _, key in _first(self._expiries, lambda e: e[0] < now, limit)]
        self.put(gone)
        return len(gone)

    def _put(self, cell: Cell) -> Cell:
        old = self._cells.pop(cell.key, Cell(cell.key, None))
        if old.expires is not None:
            self._expiries.remove((old.expires, old.key))
        if cell.value is not None:
            self._cells[cell.key] = cell
            if cell.expires is not None:
                self._expiries.add((cell.expires, cell.key))
        return old

    def _place(self, records: Iterable[Record]) -> None:
        """Put records at revisions that their partitions have already reached."""
        for record in records:
            self._histories[record.address][record.revision] = self._log[record.position] = record
            if record.revision == self._heads[record.address].revision:
                self._replace_head(record)

    def _restore(self, head: Record, history: dict[int, Record]) -> None:
        self._heads[head.address], self._histories[head.address] = head, history
        self._addresses.add(head.address)
        self._log.update((record.position, record) for record in history.values())
        self._schedule(head)

    def _unappend(self, records: Sequence[Record]) -> None:
        for record in reversed(records):
            address = record.address
            history = self._histories[address]
            del history[record.revision], self._log[self._positions.pop()]
            if history:
                self._replace_head(history[record.revision - 1])
            else:
                self._unschedule(self._heads.pop(address))
                self._addresses.remove(address)
                del self._histories[address]

    def _replace_head(self, head: Record) -> None:
        self._unschedule(self._heads[head.address])
        self._heads[head.address] = head
        self._schedule(head)

    def _schedule(self, head: Record) -> None:
        if head.pending_due is not None:
            self._deadlines.add((*head.address[:2], head.pending_due, head.address[2]))

    def _unschedule(self, head: Record) -> None:
        if head.pending_due is not None:
            self._deadlines.remove((*head.address[:2], head.pending_due, head.address[2]))


def _start(prefix: str, after: str | None) -> str:
    return prefix if after is None else max(prefix, after + "\0")


def _first(items: Iterable[T], wanted: Callable[[T], bool], limit: int) -> Iterator[T]:
    return islice(takewhile(wanted, items), limit)

"""What receipts need done when a record is removed.

A receipt refers to its records and holds none of their values. Beside it lies a *pin* for each,
keyed by address and revision, so that pruning finds the pins of just the records that it removes.
It then copies each pinned value, once however many receipts need it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.records import ERASED, Address, Cell, Record
from ..providers.paging import pages
from ..providers.protocol import Pairs, Reader, Writer
from . import catalog, receipts
from .receipts import Receipt

_PAGE = 1000
_FEW = 16  # pins that are asked for at first, since most partitions have no more


class _Pin(NamedTuple):
    address: Address
    revision: int
    size: int  # of the value; 0 if the pin is for a secret reply
    cell: Cell


def cells_for(receipt: Receipt) -> Iterator[Cell]:
    """The pins to store with a receipt. They expire with it."""
    if receipt.secret_reply:
        yield _pin(receipt, receipt.after, 0)
    for record in _pinned(receipt):
        yield _pin(receipt, record, record.size)


def _pinned(receipt: Receipt) -> list[Record]:
    records = () if receipt.withheld else (receipt.after, receipt.before)
    return [record for record in records if record is not None and record.size]


def _pin(receipt: Receipt, record: Record, size: int) -> Cell:
    _, subject, call = receipt.key.split(keys.SEPARATOR)
    key = keys.key(keys.PIN, subject, f"{record.revision:016x}", call)
    return Cell(key, str(size), receipt.expires)


def _place(kind: str, address: Address, revision: int) -> str:
    return keys.key(kind, keys.subject(address), f"{revision:016x}")


def release(tx: Writer, first_kept: Pairs, secret: Collection[Address]) -> None:
    """Call this before the revisions below these are removed. No `secret` value is copied."""
    if not first_kept or not tx.scan(keys.key(keys.PIN, ""), None, 1):
        return
    copied: dict[Address, tuple[int, int]] = {}
    for pins in _take(tx, first_kept):
        _copy(tx, [pin for pin in pins if pin.size and pin.address not in secret], copied)
        _withhold(tx, [pin for pin in pins if not pin.size or pin.address in secret])


def _take(tx: Writer, first_kept: Pairs) -> Iterator[list[_Pin]]:
    """Delete the pins below these revisions and yield them, each partition's oldest first."""
    addresses = {keys.subject(address): address for address, _ in first_kept}
    ranges = {
        address: (keys.key(keys.PIN, keys.subject(address), ""), _place(keys.PIN, address, first))
        for address, first in first_kept
    }
    limit = _FEW
    while ranges:
        found: dict[Address, list[_Pin]] = {}
        for cell in tx.between(list(ranges.values()), limit):
            _, subject, revision, _ = cell.key.split(keys.SEPARATOR)
            pin = _Pin(addresses[subject], int(revision, 16), int(cell.value or 0), cell)
            found.setdefault(pin.address, []).append(pin)
        if pins := [pin for own in found.values() for pin in own]:
            tx.put([Cell(pin.cell.key, None) for pin in pins])
            yield pins
        ranges = {
            address: (own[-1].cell.key, ranges[address][1])
            for address, own in found.items()
            if len(own) == limit
        }
        limit = min(4 * limit, _PAGE)


def _copy(tx: Writer, pins: Iterable[_Pin], copied: dict[Address, tuple[int, int]]) -> None:
    """A copy lasts as long as its longest pin.

    A record's pins may come in several calls, so `copied` has the revision and the expiry of each
    partition's latest copy.
    """
    longest: dict[tuple[Address, int], _Pin] = {}
    for pin in pins:
        lasts = pin.revision, pin.cell.expires or 0
        if lasts > copied.get(pin.address, (0, 0)):
            copied[pin.address] = lasts
            longest[pin.address, pin.revision] = pin
    for page in pages(longest.values(), _PAGE):
        copies = []
        for record in tx.records([(pin.address, pin.revision) for pin in page]):
            place = record.address, record.revision
            copies.append(
                Cell(_place(keys.COPY, *place), record.value, longest[place].cell.expires)
            )
        tx.put(copies)


def _withhold(tx: Writer, pins: Iterable[_Pin]) -> None:
    """Have these pins' receipts say that no value and no reply is kept for them."""
    for page in pages(pins, _PAGE):
        # After its window a key may be used again, and then its receipt is another revision's.
        pinned = {(_receipt_key(pin), pin.revision) for pin in page}
        cells = []
        for receipt in map(receipts.from_cell, tx.cells(list({key for key, _ in pinned}))):
            records = filter(None, (receipt.after, receipt.before))
            if any((receipt.key, record.revision) in pinned for record in records):
                cells.append(receipts.withheld_cell(receipt))
        tx.put(cells)


def _receipt_key(pin: _Pin) -> str:
    return keys.receipts_of(pin.address) + pin.cell.key.rpartition(keys.SEPARATOR)[2]


def erase(tx: Writer, addresses: Sequence[Address]) -> None:
    """Delete the partitions' pins and copies."""
    subjects = set(map(keys.subject, addresses))
    prefixes = [keys.key(kind, each, "") for kind in (keys.COPY, keys.PIN) for each in subjects]
    while found := tx.between([(prefix, prefix + "g") for prefix in prefixes], 256):
        tx.put([Cell(cell.key, None) for cell in found])


def values(tx: Reader, wanted: Sequence[tuple[Address, int]]) -> dict[tuple[Address, int], str]:
    """The values of these revisions, from their records or copies. Erased ones are left out."""
    found = {(r.address, r.revision): r for r in tx.records(wanted)}
    pruned = {_place(keys.COPY, *place): place for place in wanted if place not in found}
    texts = {place: r.value for place, r in found.items() if r.operation != ERASED}
    if pruned:
        texts |= {pruned[cell.key]: cell.value for cell in tx.cells(list(pruned))}
    return {place: text for place, text in texts.items() if text is not None}


def missing(
    tx: Reader, page: Sequence[Cell], now: int, *, copies: bool = True
) -> Iterator[tuple[str, str]]:
    """The keys of the receipts among these cells that lack a pin or a copy, and what is wrong.

    A record that is stored needs its pin, and one that is pruned needs its copy. Either may be
    swept a moment before the receipt that has expired, so only live receipts are checked.
    """
    wanted: dict[str, tuple[str, tuple[Address, int]]] = {}
    for cell in page:
        if receipts.is_receipt(cell.key) and receipts.live(cell, now):
            # The audit of each cell reports one that is damaged.
            with contextlib.suppress(ValueError, TypeError, msgspec.DecodeError):
                receipt = receipts.from_cell(cell)
                for record in _pinned(receipt):
                    if record.lacks_value:  # a receipt of format 1 has its own values
                        place = record.address, record.revision
                        wanted[_pin(receipt, record, 0).key] = cell.key, place
    for cell in tx.cells(list(wanted)) if wanted else ():
        del wanted[cell.key]
    for key, (address, revision) in wanted.values():
        if tx.records([(address, revision)]):
            yield key, f"its pin on revision {revision} is missing, so pruning would lose its value"
        elif copies and catalog.get(tx, _place(keys.COPY, address, revision)) is None:
            yield key, f"its revision {revision} is pruned, and the copy of its value is missing"


def well_formed(cell: Cell) -> bool:
    """Whether a pin or a copy has a key that pruning can read, and an expiry."""
    kind, *parts = cell.key.split(keys.SEPARATOR)
    lengths = [24, 16, 24] if kind == keys.PIN else [24, 16]
    digits = set("".join(parts)) <= set("0123456789abcdef")
    return digits and list(map(len, parts)) == lengths and cell.expires is not None

"""Idempotency receipts. Each holds its records without their values, which `pins.py` keeps."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from .._model import keys
from .._model.records import Address, Cell, Record, absent, tombstone
from .._model.times import FOREVER
from ..providers.protocol import Reader, Writer, walk_cells


class Receipt(msgspec.Struct, gc=False):
    """What a call with an idempotency key did to one partition."""

    key: str
    expires: int
    fingerprint: str  # of the command or value; for a transaction, of its handles
    after: Record
    before: Record | None = None  # what a transaction was given
    now: int = 0  # a transaction's `tx.now`
    withheld: bool = False  # no value is kept for it: it is sensitive, erased, or an `ask`'s
    reply: str | None = None  # of an `ask`, as JSON
    secret_reply: bool = False  # the reply goes with its record. Its pin says so in storage.


_FIELDS = (
    *("address", "revision", "operation", "time", "offset", "size", "value", "version"),
    *("fresh_until", "due", "flags", "error", "metadata", "position", "rest", "commit_id", "skew"),
    *("fired", "value_at"),
)
"""A receipt stores a record as an array of these. The order is part of the storage format."""

_to_array = attrgetter(*_FIELDS)


class _Stored(msgspec.Struct, array_like=True, omit_defaults=True):
    fingerprint: str
    after: Sequence[Any]
    before: Sequence[Any] | None
    now: int
    withheld: bool
    reply: str | None = None


_decode = msgspec.json.Decoder(_Stored).decode


def _from_array(array: Sequence[Any]) -> Record:
    defaults = msgspec.structs.asdict(absent(("", "", "")))
    fields = defaults | dict(zip(_FIELDS, array, strict=False))  # format 1 has fewer
    return msgspec.convert(list(fields.values()), Record)


def key_for(address: Address, *parts: str) -> str:
    return keys.receipts_of(address) + keys.hashed(*parts)


def to_cell(receipt: Receipt) -> Cell:
    after, before = receipt.after, receipt.before
    emptied = _emptied if receipt.withheld else _without_value
    after, before = emptied(after), before and emptied(before)
    arrays = _to_array(after), None if before is None else _to_array(before)
    stored = _Stored(receipt.fingerprint, *arrays, receipt.now, receipt.withheld, receipt.reply)
    return Cell(receipt.key, msgspec.json.encode(stored).decode(), receipt.expires)


def withheld_cell(receipt: Receipt) -> Cell:
    return to_cell(msgspec.structs.replace(receipt, reply=None, withheld=True))


def _without_value(record: Record) -> Record:
    return msgspec.structs.replace(record, value=None)


def _emptied(record: Record) -> Record:
    return msgspec.structs.replace(record, value=None, error=None)


def from_cell(cell: Cell) -> Receipt:
    """A receipt of format 1 comes with its values."""
    assert cell.value is not None
    assert cell.expires is not None
    fingerprint, after, before, now, withheld, reply = astuple(_decode(cell.value))
    records = _from_array(after), None if before is None else _from_array(before)
    return Receipt(cell.key, cell.expires, fingerprint, *records, now, withheld, reply)


def is_receipt(key: str) -> bool:
    return key.startswith(keys.key(keys.RECEIPT, ""))


def live(cell: Cell | None, now: int) -> bool:
    return cell is not None and cell.expires is not None and now <= cell.expires


def if_live(cell: Cell | None, now: int) -> Receipt | None:
    return from_cell(cell) if cell is not None and live(cell, now) else None


def sweep_at(tx: Reader) -> int:
    """When to sweep next: when the first receipt by key expires. Later sweeps get the rest."""
    for cell in tx.scan(keys.key(keys.RECEIPT, ""), None, 1):
        assert cell.expires is not None
        return min(cell.expires + 1, FOREVER)
    return FOREVER


def blank(tx: Writer, addresses: Sequence[Address]) -> None:
    """Keep that each call happened, and nothing of what it wrote: no hash, no partition's name."""
    prefixes = {keys.receipts_of(address) for address in addresses}
    for first in tx.between([(prefix, prefix + "g") for prefix in prefixes], 1):
        for cell in walk_cells(tx, first.key.rpartition(keys.SEPARATOR)[0]):
            receipt = from_cell(cell)
            receipt.after, receipt.withheld = _nameless(receipt.after), True
            receipt.before = receipt.before and _nameless(receipt.before)
            receipt.reply = None
            if not receipt.now:  # a single write, whose fingerprint is a hash of what it wrote
                receipt.fingerprint = ""
            tx.put([to_cell(receipt)])


def _nameless(record: Record) -> Record:
    return msgspec.structs.replace(tombstone(record), address=(*record.address[:2], ""))

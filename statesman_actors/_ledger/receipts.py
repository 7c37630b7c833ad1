"""Idempotency receipts. Each holds its records itself, so that it outlives pruning."""

from __future__ import annotations

import msgspec

from .._model import keys
from .._model.records import Address, Cell, Record, tombstone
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
    withheld: bool = False  # the values are not stored, being sensitive or erased


_Stored = tuple[str, Record, Record | None, int, bool]
_decode = msgspec.json.Decoder(_Stored).decode


def key_for(address: Address, *parts: str) -> str:
    return keys.receipts_of(address) + keys.hashed(*parts)


def to_cell(receipt: Receipt) -> Cell:
    after, before = receipt.after, receipt.before
    if receipt.withheld:
        after, before = _emptied(after), before and _emptied(before)
    stored = receipt.fingerprint, after, before, receipt.now, receipt.withheld
    return Cell(receipt.key, msgspec.json.encode(stored).decode(), receipt.expires)


def _emptied(record: Record) -> Record:
    return msgspec.structs.replace(record, value=None, error=None)


def from_cell(cell: Cell) -> Receipt:
    assert cell.value is not None
    assert cell.expires is not None
    return Receipt(cell.key, cell.expires, *_decode(cell.value))


def live(cell: Cell | None, now: int) -> bool:
    return cell is not None and cell.expires is not None and now <= cell.expires


def sweep_at(tx: Reader) -> int:
    """When one of the stored receipts will have expired. Sweeping then, each time, removes all."""
    for cell in tx.scan(keys.key(keys.RECEIPT, ""), None, 1):
        assert cell.expires is not None
        return min(cell.expires + 1, FOREVER)
    return FOREVER


def blank(tx: Writer, address: Address) -> None:
    """Keep that each call happened, and nothing of what it wrote, not even its hash."""
    for cell in walk_cells(tx, keys.receipts_of(address)):
        receipt = from_cell(cell)
        receipt.after, receipt.withheld = tombstone(receipt.after), True
        receipt.before = receipt.before and tombstone(receipt.before)
        if not receipt.now:
            receipt.fingerprint = ""
        tx.put([to_cell(receipt)])

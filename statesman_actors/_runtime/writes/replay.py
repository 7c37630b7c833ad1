"""Answering a repeated transaction from its receipts.

A receipt refers to what the function was given. So a repeat runs the function on those same values
again, which yields the first result, whatever its type, and shows whether it is the same call.
If it reads a value that was erased, or a sensitive one since replaced, the result is `None`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._ledger.receipts import Receipt
from ..._model import writes
from ..._model.heads import Head
from ..._model.records import ERASED, Record
from ..partition import Partition
from ..storage import Storage
from .capture import Capture
from .idempotency import key_reused, replayed
from .recall import recall
from .transaction import NotAtHand, Transaction


async def replay(
    storage: Storage, function: Callable[[Transaction], Any], own: dict[Partition, Receipt]
) -> Capture[Any]:
    own = await recall(storage, own)
    result = _run_again(function, own)
    position = max(receipt.after.commit_end for receipt in own.values())
    snapshots = {partition: replayed(partition, r.after) for partition, r in own.items()}
    return Capture(snapshots, position, result, replayed=True)


def _run_again(function: Callable[[Transaction], Any], own: dict[Partition, Receipt]) -> Any:
    given = {p: receipt.before or receipt.after for p, receipt in own.items()}
    recalled = {p: _recalled(p, own[p], record) for p, record in given.items()}
    bases = {p: head or Head(p.values, given[p]) for p, head in recalled.items()}
    first = {p: _recalled(p, r, r.after) for p, r in own.items() if r.before is not None}
    receipt = own[next(iter(first))]
    tx = Transaction(bases, receipt.now, lambda partition: recalled[partition] is not None)
    try:
        result, written = tx._run(function)
    except NotAtHand:
        return None
    except Exception as refusal:
        raise key_reused(receipt) from refusal
    if written.keys() != first.keys() or not all(
        head is None or writes.holds(head, written[p]) for p, head in first.items()
    ):
        raise key_reused(receipt)
    return result


def _recalled(partition: Partition, receipt: Receipt, record: Record) -> Head | None:
    """A record of the receipt with its value, or `None` if that is kept nowhere."""
    erased = receipt.withheld and record.operation == ERASED
    if record.lacks_value or (erased and partition.head.revision != record.revision):
        return None
    if receipt.withheld and partition.head.revision == record.revision:
        return Head(partition.values, partition.head.record)  # it has the error too
    return Head(partition.values, record)

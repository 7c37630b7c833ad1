"""Taking partitions' content out of storage, wherever it may be."""

from collections.abc import Sequence

from .._model import keys
from .._model.flags import VACANT
from .._model.records import Address
from ..providers.protocol import Writer, sound_heads
from . import catalog, cursors, entries, pins, queue, receipts
from .draft import Draft


def erase(draft: Draft, addresses: Sequence[Address]) -> None:
    """Turn the partitions' records into tombstones, and remove the work that waits for them."""
    tx = draft.tx
    for address in addresses:
        tx.blank(address)
    forget(tx, addresses)
    if queue.remove_all(tx, list(set(addresses))):
        draft.mark()
    for root in {address[0] for address in addresses}:
        cursors.blank_failures(tx, root)
    if draft.tip.position > draft.start.position or _any_stored(tx, addresses):
        # This tells every process to drop what it has read ahead, for subscribers or indexes.
        tx.put([catalog.cell(keys.ERASED, draft.tip.position)])
        draft.mark()


def _any_stored(tx: Writer, addresses: Sequence[Address]) -> bool:
    """Whether any has rows. An expired partition is erased without a further record."""
    heads = sound_heads(tx, [(address, 0) for address in addresses], {})
    return any(not head.flags & VACANT for head in heads)


def forget(tx: Writer, addresses: Sequence[Address]) -> None:
    """Remove what cells hold of these partitions' values."""
    if tx.scan(keys.key(keys.RECEIPT, ""), None, 1):
        receipts.blank(tx, addresses)
    if any(tx.scan(keys.key(kind, ""), None, 1) for kind in (keys.PIN, keys.COPY)):
        pins.erase(tx, addresses)
    entries.remove_all(tx, addresses)

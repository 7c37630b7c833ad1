"""Idempotency keys, for single writes, refreshes and transactions alike.

A call with a key leaves a receipt on each of its partitions, in its own commit. That commit
requires that no such receipt is stored yet, so a repeat finds the first call's in its place.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..._codec import CodecError, digest, meaning, without_zones
from ..._ledger import receipts
from ..._ledger.commit import Condition
from ..._ledger.receipts import Receipt
from ..._model import keys, payloads, writes
from ..._model.errors import IdempotencyMismatchError, SchemaError
from ..._model.heads import Head
from ..._model.records import Cell, Record, describe
from ..._model.snapshots import Snapshot, StateUnavailableError
from ..._model.status import Status
from ..._model.values import MISSING, Encoded
from ..commits.proposal import OnUnmet, Proposal
from ..heads import HeadChecker
from ..partition import Partition
from ..storage import Storage
from .recall import recall

_VERBS: dict[writes.Rule, str] = {
    writes.set_: "set_",
    writes.update: "update",
    writes.dispatch: "dispatch",
    writes.ask: "ask",
    writes.invalidate: "invalidate",
    writes.clear: "clear",
    writes.loaded: "loaded",
}
"""What a fingerprint calls each kind of write. These are part of the storage format."""


class _NoReceipt(Condition):
    __slots__ = ("_now",)

    def __init__(self, key: str, now: int) -> None:
        self.key, self.likely, self._now = key, None, now

    def holds(self, found: Cell | None) -> bool:
        return not receipts.live(found, self._now)


class IdempotencyKey:
    """One call's key, with the fingerprint that tells that call from another with the same key.

    A fingerprint is one or more hashes, joined by spaces. Two calls are the same if they share one.
    The first is of the call as it was written, and a second is of its `meaning`.
    """

    __slots__ = ("_cells", "_set", "_text", "_window", "fingerprint")

    def __init__(self, text: str, window: int, *call: str) -> None:
        self._text, self._window = text, window
        self.fingerprint = keys.hashed(text, *call)
        self._cells: dict[Partition, str] = {}
        self._set: Encoded | None = None

    @classmethod
    def for_write(cls, text: str, window: int, rule: writes.Rule, argument: Any) -> IdempotencyKey:
        """Functions cannot be compared, so all calls of `update` are alike."""
        if rule in (writes.dispatch, writes.ask):
            return cls._for_command(text, window, _VERBS[rule], argument[1])
        if rule is not writes.set_:
            return cls(text, window, _VERBS[rule], "")
        key = cls(text, window, _VERBS[rule], _sorted(argument[0]))
        key._set = argument
        return key

    @classmethod
    def for_send(cls, text: str, window: int, command: object) -> IdempotencyKey:
        """The delay is left out, since a retry may work it out anew from a deadline."""
        return cls._for_command(text, window, "send", command)

    @classmethod
    def _for_command(cls, text: str, window: int, verb: str, command: object) -> IdempotencyKey:
        written, meant = digest(command), meaning(command)
        key = cls(text, window, verb, written)
        if meant != written:
            key.fingerprint += f" {keys.hashed(text, verb, meant)}"
        return key

    @classmethod
    def for_transaction(
        cls, text: str, window: int, partitions: Sequence[Partition]
    ) -> IdempotencyKey:
        return cls(text, window, "transact", *sorted(keys.hashed(*p.address) for p in partitions))

    def cell(self, partition: Partition, *, written: bool = True) -> str:
        """Where its receipt is. A partition that is only read keeps the key free for others."""
        if not written:
            return receipts.key_for(partition.address, self._text, self.fingerprint)
        if partition not in self._cells:
            self._cells[partition] = receipts.key_for(partition.address, self._text)
        return self._cells[partition]

    def claim(self, proposal: Proposal, partition: Partition, on_used: OnUnmet) -> Receipt | None:
        """Require that storage has no receipt. Returns one that the proposal itself issues."""
        cell = self.cell(partition)
        proposal.require(_NoReceipt(cell, proposal.now), on_used)
        return proposal.issued(cell)

    def issue(
        self,
        proposal: Proposal,
        partition: Partition,
        after: Record,
        before: Record | None = None,
        *,
        transaction: bool = False,
    ) -> None:
        """A transaction gives `before` for each partition that it wrote."""
        cell = self.cell(partition, written=not transaction or before is not None)
        expires, now = proposal.now + self._window, proposal.now if transaction else 0
        withheld = partition.state.sensitive
        # A value's meaning is slow to hash, so that is left to a repeat if the value is kept.
        hashes = (
            " ".join([self.fingerprint, *self._value_hashes()]) if withheld else self.fingerprint
        )
        proposal.issue(Receipt(cell, expires, hashes, after, before, now, withheld))

    def issue_reply(
        self,
        proposal: Proposal,
        partition: Partition,
        after: Record,
        command: object,
        reply: object,
    ) -> None:
        """The receipt of an `ask`, which keeps its reply in the place of its value."""
        text = b"null"
        if reply is not None:
            text = payloads.encode(
                reply,
                payloads.reply_type(command),
                lambda: f"With an idempotency key, the reply to {type(command).__name__}",
                sensitive=partition.state.sensitive,
            )
        cell, expires = self.cell(partition), proposal.now + self._window
        receipt = Receipt(
            cell, expires, self.fingerprint, after, withheld=True, reply=text.decode()
        )
        proposal.issue(
            replace(receipt, secret_reply=True) if partition.state.sensitive else receipt
        )

    def check(self, partition: Partition, receipt: Receipt) -> None:
        """Refuse a receipt that is another call's."""
        same = receipt.fingerprint in (self.fingerprint, "")  # erasing blanks it
        if not same and not self._means(partition, receipt):
            raise key_reused(receipt)

    def replay_reply(self, partition: Partition, command: object, receipt: Receipt) -> Any:
        """The first call's reply. A sensitive one is there only while its revision is the head."""
        self.check(partition, receipt)
        where = f"{describe(partition.address)}: this call was made before, but its reply"
        replaced = partition.head.revision > receipt.after.revision
        if receipt.reply is None or (partition.state.sensitive and replaced):
            gone = Snapshot[Any](receipt.after, Status.CLEARED, MISSING, 0, True, replayed=True)
            raise StateUnavailableError(f"{where} is no longer kept. Its write stands.", gone)
        if receipt.reply == "null":
            return None
        try:
            return payloads.decode(receipt.reply, payloads.reply_type(command))
        except CodecError as error:
            reason = "" if partition.state.sensitive else f" ({error})"
            raise SchemaError(f"{where} does not decode{reason}. Its write stands.") from None

    async def stored(
        self, checker: HeadChecker, partition: Partition, now: Callable[[], int]
    ) -> Receipt | None:
        cell = self.cell(partition)
        return receipts.if_live((await checker.check_one(partition, [cell])).cells.get(cell), now())

    async def replay(
        self, storage: Storage, partition: Partition, receipt: Receipt
    ) -> Snapshot[Any]:
        """The first call's snapshot. A sensitive value is there only while it is still the head."""
        receipt = (await recall(storage, {partition: receipt}))[partition]
        self.check(partition, receipt)  # this may need the value
        return replayed(partition, receipt.after)

    def _means(self, partition: Partition, receipt: Receipt) -> bool:
        """Whether this call means what the receipt's did, though it is written otherwise."""
        theirs = set(receipt.fingerprint.split())
        if theirs.intersection([*self.fingerprint.split(), *self._value_hashes()]):
            return True
        first = receipt.after
        if self._set is None or first.value is None:
            return False
        if self._hash_of_text(first.value) not in theirs:
            return False  # the first call was no `set`
        with contextlib.suppress(SchemaError, TypeError):
            return meaning(partition.values.decode(first)) == meaning(self._set[2])
        return False

    def _value_hashes(self) -> list[str]:
        """More hashes of a `set`: its meaning, and its text as release 0.1.0 stored it."""
        if self._set is None:
            return []
        hashes = [self._hash_of_text(without_zones(self._set[0]))]
        with contextlib.suppress(TypeError):  # it has a codec, and no content to be seen
            hashes.append(keys.hashed(self._text, _VERBS[writes.set_], meaning(self._set[2])))
        return [each for each in hashes if each != self.fingerprint]

    def _hash_of_text(self, stored: str) -> str:
        return keys.hashed(self._text, _VERBS[writes.set_], _sorted(stored))


def replayed(partition: Partition, record: Record) -> Snapshot[Any]:
    head = Head(partition.values, record)
    if record.lacks_value:
        return Snapshot(record, Status.READY, MISSING, head.until, True, replayed=True)
    return head.show(head.status, replayed=True)


def key_reused(receipt: Receipt) -> IdempotencyMismatchError:
    return IdempotencyMismatchError(
        f"{describe(receipt.after.address)}: this idempotency key was used for another write, at "
        f"revision {receipt.after.revision}. That first write stands, and this one was not made. "
        "Give each distinct write its own key."
    )


def _sorted(text: str) -> str:
    return msgspec.json.encode(msgspec.json.decode(text), order="sorted").decode()

"""Applying messages, as a write. The commit that applies or parks a message also removes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from ..._ledger import queue
from ..._ledger.commit import Present
from ..._ledger.queue import Item
from ..._model import payloads, writes
from ..._model.definition import reducer_for
from ..._model.errors import SchemaError
from ..._model.records import Cell
from ..._model.snapshots import fault_text
from ..commits.proposal import Proposal
from ..partition import Partition
from ..writes.edits import Edit, NeedsLoad
from ..writes.outbox import Outbox
from ..writes.write import NO_TERMS, Write
from .spans import MessageSpans


class Letter(msgspec.Struct, gc=False):
    """A message to apply once: while `guard` holds, in a commit that puts `remains`."""

    item: Item
    guard: Present
    remains: Sequence[Cell]


class Delivered(msgspec.Struct):
    done: int  # how many of the letters were applied or parked
    parked: Sequence[BaseException] = ()
    unreadable: Exception | None = None  # why this process must leave the next one to another


class Delivery(Write):
    """It applies its letters in order. If another process took one first, it applies none."""

    __slots__ = ("_letters", "_spans")

    def __init__(
        self, partition: Partition, letters: Sequence[Letter], edit: Edit | None, outbox: Outbox
    ) -> None:
        Write.__init__(self, partition, writes.dispatch, None, NO_TERMS, edit, outbox)
        self._letters = letters
        self._spans = MessageSpans(outbox.tracing) if outbox.tracing else None

    def propose(self, proposal: Proposal) -> Any:
        proposal.base(self.partition)
        if self.edit is not None and not self._may_edit(self.edit, proposal):
            return self.answer(NeedsLoad(self.partition))
        done = 0
        parked: list[BaseException] = []
        for letter in self._letters:
            item, remains = letter.item, letter.remains
            try:
                if self._spans is None:
                    self._apply(proposal, item, None)
                else:
                    self._spans.apply(item, partial(self._apply, proposal, item))
            except SchemaError as error:
                return Delivered(done, parked, error)
            except BaseException as error:  # even `SystemExit`, or it would end every root in turn
                parked.append(error)
                failed = item.failed(fault_text(error), proposal.now, parked=True)
                remains = [*remains, queue.stuck(self.partition.address[0], failed)]
            proposal.require(letter.guard, self.unmet)
            proposal.put(*remains)
            done += 1
            if proposal.full:
                break
        return Delivered(done, parked)

    def result_if_unmet(self, key: str, found: Cell | None) -> Any:
        if any(key == letter.guard.key for letter in self._letters):
            return Delivered(0)
        return super().result_if_unmet(key, found)

    def release(self) -> None:
        Write.release(self)
        if self._spans is not None:
            delivered = self._error is None and isinstance(self._result, Delivered)
            self._spans.end(self._result.done if delivered else 0, self._error)

    def _stopped(self) -> None:
        self._result = None  # it was withdrawn, so nothing that it proposed is stored
        super()._stopped()

    def _apply(self, proposal: Proposal, item: Item, cause: str | None) -> None:
        """The command is decoded for each try, since a reducer may change it."""
        partition, state = self.partition, self.partition.state
        command = payloads.recall(item.name, bytes(item.body), state._reducers, state)
        base = proposal.heads[partition]
        result = writes.dispatch(base, (reducer_for(state, command), command), proposal.now)
        if type(result) is writes.Stepped:
            self._propose_step(proposal, result, cause)
        elif result is not base:
            proposal.append(partition, result)


class Unattended(Delivery):
    """A delivery that no task waits for. `then` gets its result or its error."""

    __slots__ = ("_then",)

    def __init__(
        self,
        partition: Partition,
        letters: Sequence[Letter],
        outbox: Outbox,
        then: Callable[[Delivered | BaseException], object],
    ) -> None:
        Write.__init__(self, partition, writes.dispatch, None, NO_TERMS, None, outbox)
        self._letters, self._then = letters, then
        self._spans = MessageSpans(outbox.tracing) if outbox.tracing else None

    def release(self) -> None:
        Delivery.release(self)
        self._then(self._result if self._error is None else self._error)

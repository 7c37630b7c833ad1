"""Delivering one state's messages. Any process may try, and only one can succeed."""

from __future__ import annotations

from collections.abc import Callable

import trio

from ..._ledger.commit import First, Present
from ..._ledger.queue import Item
from ..._model.errors import SchemaError, StatesmanError
from ..._model.records import Cell, describe
from ..actors.directory import Directory
from ..partition import Partition
from ..states import OpenState
from ..telemetry import Telemetry
from ..waiting import Announcer
from ..writes.edits import Dismissed, NewEdit
from ..writes.outbox import Outbox
from ..writes.writer import Writer
from .delivery import Delivered, Delivery, Letter, Unattended
from .rests import Rests
from .work import Front, Served, Work

_PARTITIONS = 1024  # of one state, that are being delivered to at once
_IN_ONE_COMMIT = 32  # messages of one partition


class Applier:
    """Takes letters to a partition's actor."""

    def __init__(
        self,
        writer: Writer,
        directory: Directory,
        new_edit: NewEdit,
        outbox: Outbox,
        telemetry: Telemetry,
    ) -> None:
        self._writer, self._directory, self._new_edit = writer, directory, new_edit
        self._outbox, self._telemetry = outbox, telemetry
        self.parked = Announcer[None]()

    async def apply(self, partition: Partition, letters: list[Letter]) -> Delivered:
        if (edit := self._new_edit(partition)) is not None:
            edit.depend_on(letters[0].guard.key)
        delivery = Delivery(partition, letters, edit, self._outbox)
        try:
            delivered: Delivered = await self._writer.submit(delivery)
        except Dismissed:
            return Delivered(0)
        self._report(partition, delivered)
        return delivered

    def start(
        self,
        partition: Partition,
        letters: list[Letter],
        then: Callable[[Delivered | BaseException], object],
    ) -> bool:
        """`apply` without a task. Returns false if it may have to wait for a load, or for room."""

        def ended(outcome: Delivered | BaseException) -> None:
            if isinstance(outcome, Delivered) and outcome.parked:
                self._report(partition, outcome)
            then(outcome)

        if self._new_edit(partition) is not None:
            return False
        delivery = Unattended(partition, letters, self._outbox, ended)
        return delivery.try_send(self._directory)

    def _report(self, partition: Partition, delivered: Delivered) -> None:
        for error in delivered.parked:
            self._telemetry.failed("A message to", partition, error)
            self.parked.announce(None)


class Courier:
    def __init__(self, root: str, state: OpenState, applier: Applier, rests: Rests) -> None:
        self._root, self._state, self._applier, self._rests = root, state, applier, rests
        places = {True: _PARTITIONS}
        self.work = Work(
            "message", self._knows, places, _IN_ONE_COMMIT, False, self._deliver, start=self._start
        )

    def _knows(self, item: Item) -> bool:
        return self._state.state._reducers.named(item.name) is not None

    def _start(self, front: Front, then: Callable[[Served], object]) -> bool:
        try:
            partition = self._state.stored_partition(front.found[0].item.partition)
        except SchemaError:
            return False
        return self._applier.start(
            partition, self._letters(front), lambda outcome: then(self._judge(front, outcome))
        )

    async def _deliver(self, front: Front) -> Served:
        try:
            partition = self._state.stored_partition(front.found[0].item.partition)
            return self._judge(front, await self._applier.apply(partition, self._letters(front)))
        except StatesmanError as error:
            return self._judge(front, error)

    def _letters(self, front: Front) -> list[Letter]:
        guard = First if front.presumed else Present
        return [Letter(f.item, guard(f.cell), [Cell(f.cell.key, None)]) for f in front.found]

    def _judge(self, front: Front, outcome: Delivered | BaseException) -> Served:
        if isinstance(outcome, Delivered):
            if outcome.done or outcome.unreadable is None:
                self._rests.end(front.lane)
                return Served.DONE if outcome.done == len(front.found) else Served.AGAIN
            if front.presumed:  # it may not be this message that holds the lane up
                return Served.AGAIN
            outcome = outcome.unreadable
        if isinstance(outcome, Exception) and not isinstance(outcome, trio.ClosedResourceError):
            item = front.found[0].item
            self._rests.begin(item.id, describe((self._root, item.path, item.partition)), outcome)
        return Served.LEFT

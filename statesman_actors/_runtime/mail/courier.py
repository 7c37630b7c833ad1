"""Delivering one state's messages. Any process may try, and only one can succeed."""

from __future__ import annotations

from ..._ledger import queue
from ..._ledger.queue import Item
from ..._model.errors import StatesmanError
from ..._model.records import describe
from ..partition import Partition
from ..states import OpenState
from ..telemetry import Telemetry
from ..writes.edits import NewEdit
from ..writes.outbox import Outbox
from ..writes.writer import Writer
from .delivery import Delivered, Delivery, Letter
from .lanes import Front, Served, Work
from .rests import Rests

_PARTITIONS = 1024  # of one state, that are being delivered to at once
_IN_ONE_COMMIT = 32  # messages of one partition


class Applier:
    """Takes letters to a partition's actor."""

    def __init__(
        self, writer: Writer, new_edit: NewEdit, outbox: Outbox, telemetry: Telemetry
    ) -> None:
        self._writer, self._new_edit = writer, new_edit
        self._outbox, self._telemetry = outbox, telemetry

    async def apply(self, partition: Partition, letters: list[Letter]) -> Delivered:
        delivery = Delivery(partition, letters, self._new_edit(partition), self._outbox)
        delivered: Delivered = await self._writer.submit(delivery)
        for error in delivered.parked:
            self._telemetry.failed("A message to", partition, error)
        return delivered


class Courier:
    def __init__(self, root: str, state: OpenState, applier: Applier, rests: Rests) -> None:
        self._root, self._state, self._applier, self._rests = root, state, applier, rests
        self.work = Work(
            "message", self._knows, {True: _PARTITIONS}, _IN_ONE_COMMIT, False, self._deliver
        )

    def _knows(self, item: Item) -> bool:
        return self._state.state._reducers.named(item.name) is not None

    async def _deliver(self, front: Front) -> Served:
        root, name = self._root, front.found[0].item.partition
        letters = [Letter(*found, queue.ended(root, found)) for found in front.found]
        try:
            delivered = await self._applier.apply(self._state.stored_partition(name), letters)
            if delivered.unreadable is not None and not delivered.done:
                raise delivered.unreadable
        except StatesmanError as error:
            self._rests.begin(letters[0].item.id, describe((root, self._state.path, name)), error)
            return Served.LEFT
        self._rests.end(front.lane)
        return Served.DONE if delivered.done == len(letters) else Served.AGAIN

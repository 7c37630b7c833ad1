"""Turning the messages and effects that a `Step` lists into entries of the durable queue."""

from __future__ import annotations

import itertools
from typing import Any

import msgspec

from ..._ledger import queue
from ..._ledger.queue import Entry, Item
from ..._ledger.session import new_id
from ..._model import payloads
from ..._model.definition import Definition, partition_of, reducer_for
from ..._model.records import Address, describe
from ..._model.steps import Send, Step
from ..._model.times import FOREVER, delay_of
from ..partition import Partition
from ..states import States
from ..tracing import Tracing


class Outbox:
    """Whatever cannot be stored or would have no handler raises here, and so refuses the write."""

    def __init__(self, root: str, states: States, tracing: Tracing | None) -> None:
        self._root, self._states, self.tracing = root, states, tracing
        self._serials = itertools.count(new_id())
        self._latest = 0, 0  # the highest time and revision that it has put in an id

    def of_step(
        self, sender: Partition, step: Step[Any], revision: int, now: int, cause: str | None
    ) -> list[Entry]:
        """`cause` is the span of the write that the step belongs to."""
        # Commit times never fall, so this keeps the order even if another process's clock is ahead.
        time, sensitive, entries = max(now, sender.head.record.time), sender.state.sensitive, []
        if (time, revision) > self._latest:
            self._latest = time, revision
        for effect in step.effects:
            entries.append(self._effect(sender, effect, time, revision, cause))
        for send in step.send:
            if not isinstance(send, Send):
                raise TypeError(f"Step(send=…) lists Send objects, not {type(send).__name__}")
            state = self._states.find(send.state).state
            address = self._root, state.path, partition_of(state, send.partition)
            delay = delay_of(send.after)
            when = min(now + delay, FOREVER) if delay else time
            item_id = queue.new_id(address, when, revision, next(self._serials))
            item = message(item_id, state, address, send.command, cause, sensitive)
            entries.append(queue.entry(self._root, item, delayed=delay > 0))
        return entries

    def of_task(self, receiver: Partition, command: object, delay: int, now: int) -> Entry:
        """For `handle.send`. It sorts after this root's earlier messages, whatever the clock."""
        time, revision = self._latest = max(self._latest, (now, 0))
        when = min(now + delay, FOREVER) if delay else time
        item_id = queue.new_id(receiver.address, when, revision, next(self._serials))
        cause = self.tracing.cause() if self.tracing else None
        item = message(item_id, receiver.state, receiver.address, command, cause)
        return queue.entry(self._root, item, delayed=delay > 0)

    def _effect(
        self, sender: Partition, effect: object, time: int, revision: int, cause: str | None
    ) -> Entry:
        state, address, name = sender.state, sender.address, type(effect).__name__
        # A state that lists no effects leaves them all to other processes.
        if state.effects and state._effects.declared_for(type(effect)) is None:
            raise TypeError(
                f"{state.path} has no handler for the effect {name}; it has: {state._effects}. "
                f"Add it to effects, as `{name}: None` if only other processes run it."
            )
        body = payloads.encode(
            effect,
            type(effect),
            lambda: f"The effect {name} of {describe(address)}",
            sensitive=state.sensitive,
        )
        payloads.check_name(effect, state._effects, state.path)
        item_id = queue.new_id(address, time, revision, next(self._serials))
        item = Item(item_id, "effect", state.path, address[2], name, msgspec.Raw(body), trace=cause)
        return queue.entry(self._root, item)


def message(
    item_id: str,
    state: Definition[Any],
    address: Address,
    command: object,
    cause: str | None = None,
    sensitive: bool = False,
) -> Item:
    reducer_for(state, command)
    payloads.check_name(command, state._reducers, state.path)
    name = type(command).__name__
    body = payloads.encode(
        command,
        type(command),
        lambda: f"The message {name} to {describe(address)}",
        sensitive=sensitive or state.sensitive,
    )
    return Item(item_id, "message", state.path, address[2], name, msgspec.Raw(body), trace=cause)

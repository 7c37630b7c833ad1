"""Waiting for loads, from the caller's side: reads, refreshes, and writes on a fresh base."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import trio

from .._ledger.receipts import Receipt
from .._model import reads, writes
from .._model.errors import LoaderCycleError, WriterChangedError
from .._model.heads import Head
from .._model.policies import Read
from .._model.records import Status, describe
from .._model.snapshots import Snapshot, decodable, unavailable
from .load import Load, current_load
from .slot import Slot
from .storing import unstored
from .waiting import own_copy
from .writing import NeedsLoad, Write

_UNBOUNDED = contextlib.nullcontext()


class Outcome(NamedTuple):
    head: Head
    at: int  # the time to observe it at
    stored: bool = True
    receipt: Receipt | None = None


class Patience:
    """Once something has overtaken a caller's load, the caller waits `timeout` in all."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._deadline = trio.current_time() + slot.state.refresh.timeout
        self.overtaken = 0

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        return self._until_deadline() if self.overtaken else _UNBOUNDED

    @contextlib.contextmanager
    def _until_deadline(self) -> Iterator[None]:
        with trio.move_on_at(self._deadline):
            yield
            return
        slot = self._slot
        snapshot = slot.head.observe(slot.runtime.now(), revalidating=False)
        raise unavailable(snapshot, "kept being changed while it loaded, until the timeout")


async def read(slot: Slot, mode: Read, last_known: bool) -> Snapshot[Any]:
    """The rest of a read, once the slot's head is verified."""
    head, now = slot.head, slot.runtime.now()
    plan = reads.plan(head, mode, now, slot.retry_at) if slot.can_load else reads.Plan.SERVE
    if plan is not reads.Plan.SERVE and head.record.value is not None:
        decodable(head.stored())  # a read never loads over a record that it cannot decode
    if plan is reads.Plan.REVALIDATE:
        slot.runtime.loader.in_background(slot)
    elif plan is reads.Plan.LOAD:
        try:
            head, now, stored, _ = await _await_load(
                slot, Patience(slot), lenient=mode is not Read.FRESH
            )
        except WriterChangedError:
            head, now, stored = slot.head, slot.runtime.now(), True
        if not stored and head.ready:
            return head.show(Status.STALE)
    return reads.answer(head, mode, now, last_known)


async def refresh(slot: Slot, terms: Write) -> Snapshot[Any]:
    """`terms` holds the caller's options; it is never sent."""
    await trio.lowlevel.checkpoint_if_cancelled()
    if slot.loads is not None:  # the load that this may share looked at storage before this call
        await slot.runtime.checker.verify(slot)
    if (receipt := await terms.stored_receipt()) is not None:
        return terms.snapshot(receipt)

    def turn() -> Load:
        if terms.expected is not None and slot.head.revision > terms.expected:
            raise writes.mismatch(slot.head, terms.expected)
        loads = slot.runtime.loader.loads(slot)
        if terms.expected is None and terms.receipt_key is None:
            load = loads.shared()
        else:
            load = loads.add()
            load.private = terms
        load.forced, load.metadata = True, load.metadata or terms.metadata
        return load

    outcome = await _await_load(slot, Patience(slot), turn=turn, outwait=True)
    return terms.snapshot(outcome.receipt) if outcome.receipt else outcome.head.observe(outcome.at)


async def satisfy(needed: NeedsLoad, patience: Patience) -> Head | None:
    """Wait for what a write came back for. Returns the loaded head, if the state has a loader."""
    slot = needed.slot
    if needed.elsewhere:
        with patience.waiting():
            await slot.runtime.loader.outwait_foreign(slot)
    return None if slot.state.loader is None else await _fresh_base(slot, patience)


@trio.lowlevel.enable_ki_protection
async def _fresh_base(slot: Slot, patience: Patience) -> Head:
    """Wait behind any load, then acquire as a `FRESH` read does."""
    runtime = slot.runtime
    with patience.waiting():
        await runtime.checker.verify(slot)
    slot.check_writable()
    head, now = slot.head, runtime.now()
    behind = slot.loads is not None and slot.loads.under_way
    if behind or not head.fresh(now):
        decodable(head.stored())
        head, now, _, _ = await _await_load(slot, patience, outwait=behind)
        if not head.fresh(now):
            reads.answer(head, Read.FRESH, now, False)
    return head


async def complete(write: Write, result: Head | Receipt | NeedsLoad) -> Snapshot[Any]:
    """Take a write whose first trip did not end in a head to its end."""
    patience = Patience(write.slot)
    while isinstance(result, NeedsLoad):
        if (receipt := await write.stored_receipt()) is not None:
            return write.snapshot(receipt)
        result = await write.again(await satisfy(result, patience)).submit()
        patience.overtaken += 1
    return write.snapshot(result)


@trio.lowlevel.enable_ki_protection
async def _await_load(
    slot: Slot,
    patience: Patience,
    *,
    turn: Callable[[], Load] | None = None,
    outwait: bool = False,
    lenient: bool = False,
) -> Outcome:
    """Wait until a load is stored, or a fresh head makes it needless.

    With `outwait`, only a head newer than the one that the load began on will do. With
    `lenient`, the second load to be overtaken is good enough.
    """
    runtime, seen = slot.runtime, slot.head.revision

    def good_head(load: Load, now: int) -> bool:
        if load.private is not None or not slot.head.fresh(now):
            return False
        newer = load.first is not None and slot.head.revision > load.first
        return newer or not outwait or (load.done and turn is None)

    with _asking_for(slot) as by_loader:
        while True:
            with _UNBOUNDED if lenient else patience.waiting():
                load = turn() if turn else runtime.loader.loads(slot).shared()
                if by_loader and slot.loads is not None:
                    for queued in slot.loads.turns:
                        queued.wanted_by_loader()
                trouble = await load.watch(lambda load: good_head(load, runtime.now()))
            if isinstance(load.stored, Receipt):
                return Outcome(slot.head, load.at, receipt=load.stored)
            if load.stored is not None and load.stored.revision >= seen:
                return Outcome(load.stored, load.at)
            if good_head(load, now := runtime.now()):
                return Outcome(slot.head, now)
            if isinstance(trouble, writes.Fetched):
                return Outcome(unstored(slot, trouble), now, stored=False)
            if isinstance(error := trouble or load.error, Exception):
                raise own_copy(error)
            if load.unstored is not None:
                patience.overtaken += 1
                if lenient and patience.overtaken > 1:
                    return Outcome(load.unstored, load.at, stored=False)


@contextlib.contextmanager
def _asking_for(slot: Slot) -> Iterator[bool]:
    """Note that the running loader, if any, waits for `slot`, unless that closes a cycle."""
    asker = current_load.get(None)
    if asker is None or asker.done:
        yield False
        return
    if (chain := _chain(slot, asker.slot)) is not None:
        names = " -> ".join(describe(link.address) for link in (asker.slot, *chain))
        raise LoaderCycleError(
            f"A loader would wait for itself: {names}. Read one of these with Read.CACHED, or "
            "use the context's `previous`."
        )
    asker.waits_for.append(slot)
    try:
        yield True
    finally:
        asker.waits_for.remove(slot)


def _chain(start: Slot, goal: Slot) -> list[Slot] | None:
    """The slots from `start` to `goal`, if each one's loader waits for the next."""
    reached_from, pending = {start: start}, [start]
    while pending and goal not in reached_from:
        slot = pending.pop()
        for onward in slot.loads.turns[0].waits_for if slot.loads is not None else ():
            if onward not in reached_from:
                reached_from[onward] = slot
                pending.append(onward)
    if goal not in reached_from:
        return None
    chain = [goal]
    while chain[-1] is not start:
        chain.append(reached_from[chain[-1]])
    return chain[::-1]

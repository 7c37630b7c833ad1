"""Calls on many partitions at once."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from .._ledger import rewrite
from .._ledger.ledger import Draft
from .._model import reads, writes
from .._model.errors import StatesmanError
from .._model.policies import Read
from .._model.records import describe
from .._model.snapshots import Snapshot, decodable
from . import acquiring
from .handle import dispatching, perform
from .slot import Kind, Slot
from .waiting import for_each
from .writing import Write

if TYPE_CHECKING:
    from .runtime import Runtime

T = TypeVar("T")


async def get_many(
    kind: Kind, partitions: Iterable[str], mode: Read, last_known: bool
) -> dict[str, Snapshot[Any]]:
    runtime = kind.runtime
    slots = list(dict.fromkeys(map(kind.slot, partitions)))
    if mode is Read.CACHED:
        await trio.lowlevel.checkpoint()
        now = runtime.now()
        return {s.address[2]: decodable(s.head.observe(now, last_known=last_known)) for s in slots}
    heads, now = (await runtime.checker.check(slots, exact=True)).heads, runtime.now()
    found: dict[Slot, Snapshot[Any]] = {}
    for slot in slots[-runtime.settings.max_active :]:
        runtime.directory.touch(slot)
    for slot in slots:
        if not slot.can_load or heads[slot].fresh(now):
            found[slot] = reads.answer(heads[slot], mode, now, last_known)

    async def load(slot: Slot) -> None:
        found[slot] = await acquiring.read(slot, mode, last_known)

    if len(found) < len(slots):
        await for_each([slot for slot in slots if slot not in found], load)
    return {slot.address[2]: found[slot] for slot in slots}


@trio.lowlevel.enable_ki_protection
async def dispatch_many(
    kind: Kind, pairs: Iterable[tuple[str | None, object]]
) -> list[Snapshot[Any] | Exception]:
    """Cancellation, or closing the root, raises only if no command has an outcome yet."""
    await trio.lowlevel.checkpoint_if_cancelled()
    pending = [dispatching(kind.slot(partition), command) for partition, command in pairs]
    results: dict[Write, Snapshot[Any] | Exception] = {}
    by_slot: dict[Slot, deque[Write]] = {}
    for write in pending:
        by_slot.setdefault(write.slot, deque()).append(write)
    try:
        await for_each(by_slot.values(), partial(_dispatch_in_order, results))
    except (trio.Cancelled, trio.ClosedResourceError):
        if not results:
            raise
    return [results[w] if w in results else _unwritten(w.slot) for w in pending]


async def _dispatch_in_order(
    results: dict[Write, Snapshot[Any] | Exception], queue: deque[Write]
) -> None:
    """Send as many of one partition's commands as its mailbox has room for, and wait for them.

    It waits for the last one first, so that a cancellation withdraws from the end, and no command
    is written without those before it.
    """
    cancelled = None
    while queue and cancelled is None:
        sent = []
        while queue and not queue[0].may_wait and queue[0].try_send():
            sent.append(queue.popleft())
        for write in sent[::-1] or [queue.popleft()]:
            try:
                done = (
                    (await write.wait()).stored()
                    if sent
                    else await perform(write, None, None, None)
                )
                results[write] = done
            except Exception as error:
                results[write] = error
            except BaseException as error:  # the others are withdrawn, or waited for
                cancelled = error
    if cancelled is not None:
        raise cancelled


def _unwritten(slot: Slot) -> Exception:
    if slot.runtime.closed:
        return slot.runtime.closed_error()
    return StatesmanError(f"{describe(slot.address)}: cancelled before this command was written.")


@trio.lowlevel.enable_ki_protection
async def invalidate(kind: Kind, prefix: str) -> None:
    """A page to a commit, so other writers are not locked out. Once begun it is not cancelled."""
    runtime, state = kind.runtime, kind.state

    def page(after: str | None, draft: Draft) -> str | None:
        where = runtime.name, state.path, prefix
        if after is None:
            rewrite.start_invalidation(draft, *where)
        return rewrite.invalidate_page(draft, *where, after, runtime.now(), state.sensitive)

    with runtime.guest():
        after = await _rewrite(runtime, partial(page, None))
        with trio.CancelScope(shield=True):
            try:
                while after is not None:
                    after = await _rewrite(runtime, partial(page, after))
            finally:
                await _publish(runtime, [kind], lambda slot: slot.address[2].startswith(prefix))


@trio.lowlevel.enable_ki_protection
async def revert(runtime: Runtime, paths: frozenset[str], to: int) -> int:
    states = [runtime.kinds[path].state for path in paths]
    with runtime.guest():
        count = await _rewrite(runtime, lambda d: rewrite.revert(d, runtime.name, states, to))
    with trio.CancelScope(shield=True):
        await _publish(runtime, [runtime.kinds[path] for path in paths], lambda slot: True)
    return count


@trio.lowlevel.enable_ki_protection
async def signal(runtime: Runtime, name: str, partition: str | None) -> None:
    kinds = [kind for kind in runtime.kinds.values() if name in kind.state.refresh.on_signals]
    if not kinds:
        raise ValueError(
            f"no state of root {runtime.name!r} has {name!r} in Refresh(on_signals=...)"
        )
    named = {k: k.slot(partition) for k in kinds if partition is not None and k.state.partitioned}
    with trio.CancelScope() as scope:
        for kind in kinds:
            if kind in named:
                await Write(named[kind], writes.invalidate, None).submit()
                slots = [named[kind]]
            else:
                await invalidate(kind, "")
                slots = [slot for slot in kind.slots.values() if slot.actor is not None]
                if partition is not None:
                    slots = [kind.slot(None)]
            scope.shield = True  # part of it has happened, so the rest must
            for slot in slots:
                runtime.loader.in_background(slot, insistent=True)


async def _rewrite(runtime: Runtime, work: Callable[[Draft], T]) -> T:
    """Commit past the actors, even while the root is closing, and tell the instruments."""
    started = runtime.now()
    with runtime.reporting_failure():
        result, records = await runtime.ledger.write(lambda draft: (work(draft), draft.unseen))
    runtime.telemetry.rewritten(records, started)
    return result


async def _publish(
    runtime: Runtime, kinds: Sequence[Kind], changed: Callable[[Slot], bool]
) -> None:
    """Show live slots what a write that went past their actors did. That write stands anyway."""
    with contextlib.suppress(trio.ClosedResourceError):
        try:
            await runtime.tail.catch_up([s for k in kinds for s in k.slots.values() if changed(s)])
        except StatesmanError:
            runtime.tail.doubt()
    runtime.timers.expect(0)
    runtime.pruner.notice()

"""What an operator can do to waiting work and to freshness, with none of the application's code.

The command line and the inspector both call these. Bad input raises `ValueError`. Other processes
notice each change by themselves. A root that shares the ledger has to be told to look again.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from .._ledger import catalog, cursors, epochs, queue, rewrite, stuck
from .._ledger.draft import Draft
from .._ledger.ledger import Ledger
from .._ledger.paged import in_pages
from .._model import checks
from .._model.records import Address, describe
from ..providers.protocol import Reader, head_of
from . import stored
from .stored import StoredState


async def invalidate(
    ledger: Ledger, state: StoredState, partition: str | None = None, prefix: str | None = None
) -> int:
    """End the freshness of one partition, of those with a prefix, or of all. Returns how many."""
    if partition is not None and prefix is not None:
        raise ValueError("A partition and a prefix exclude each other.")
    if partition is not None or state.partitioned is False:
        address = state.address(partition if prefix is None else prefix)
        return await ledger.write(partial(_invalidate_one, state, address))
    prefix = checks.text(prefix or "", "a prefix", shortest=0)
    return await in_pages(ledger.write, partial(_invalidate_page, state, prefix))


def _invalidate_one(state: StoredState, address: Address, draft: Draft) -> int:
    head = state.seen(head_of(draft.tx, address), draft.now)
    if not head.revision:  # stop its first load, but leave no record of a mistyped name
        epochs.invalidate(draft, *address)
        return 0
    rewrite.invalidate(draft, [head], state.head_only)
    return 1


def _invalidate_page(
    state: StoredState, prefix: str, after: str | None, draft: Draft
) -> tuple[str | None, int]:
    where = state.root, state.path, prefix
    after = rewrite.invalidate_page(draft, where, after, state.kept_for, state.head_only)
    return after, draft.tip.position - draft.start.position


async def signal(
    ledger: Ledger, root: str, name: str, partition: str | None = None
) -> dict[str, int]:
    """Invalidate the states that listen for `name`. Returns how many partitions, by path.

    There is no loader here, so each is loaded again when a process next reads or watches it.
    """
    checks.name(name, "a signal's name")
    if partition is not None:
        checks.text(partition, "a partition")
    listening = await ledger.read(lambda tx: _listening(tx, root, name))
    if not listening:
        raise ValueError(f"No state of root {root!r} has {name!r} in Refresh(on_signals=...).")
    return {
        state.path: await invalidate(ledger, state, partition if state.partitioned else None)
        for state in listening
    }


def _listening(tx: Reader, root: str, name: str) -> list[StoredState]:
    paths = {state["path"] for state in _states(tx, root) if name in state["refresh"]["on_signals"]}
    return [state for state in stored.states(tx, root) if state.path in paths]


def _states(tx: Reader, root: str) -> list[Any]:
    if (manifest := stored.usable_manifests(tx).get(root)) is None:
        raise ValueError(f"There is no root {root!r}.")
    return list(manifest["states"])


async def retry(ledger: Ledger, root: str, item_id: str) -> bool:
    """Have a stuck message or effect tried again. Returns whether there is one with this id."""
    stuck.check_id(item_id)
    return await ledger.write(lambda draft: stuck.retry(draft, root, item_id)) is not None


async def discard(ledger: Ledger, root: str, item_id: str) -> bool:
    """Remove a message or an effect for good. Returns whether there was one with this id."""
    stuck.check_id(item_id)
    paths = [state["path"] for state in await ledger.read(lambda tx: _states(tx, root))]
    return await ledger.write(lambda draft: stuck.discard(draft, root, paths, item_id))


def waiting(tx: Reader, root: str, item_id: str) -> str | None:
    """In words, what `discard` would remove."""
    paths = [state["path"] for state in _states(tx, root)]
    cells = stuck.cells_of(tx, root, paths, stuck.check_id(item_id))
    for item in filter(None, map(queue.if_sound, cells)):
        if item.path:
            return f"the {item.kind} {item.name} for {describe((root, item.path, item.partition))}"
    return "a damaged message or effect" if cells else None


class Failing(NamedTuple):
    """The change that a consumer fails on."""

    position: int
    path: str
    partition: str | None  # `None` also if the record is no longer stored
    error: str  # it may quote a value


def failing_change(tx: Reader, root: str, consumer: str, position: int | None = None) -> Failing:
    """With `position`, it has to be the change there."""
    failure = cursors.failure_of(tx, root, checks.name(consumer, "a consumer's name"))
    at, path = failure.position, failure.path
    if position not in (None, at):
        raise ValueError(
            f"Consumer {consumer!r} fails on the change at position {at}, not {position}. "
            "Nothing was skipped."
        )
    partition = next((r.address[2] for r in tx.log(at - 1, at, 1, root, [path])), "")
    hidden = catalog.mark_of(tx, root, path) is not None
    error = failure.error_type if hidden else failure.error
    return Failing(at, path, partition or None, error)


async def skip_change(
    ledger: Ledger, root: str, consumer: str, position: int | None = None
) -> Failing:
    """Move a consumer past the one change that it fails on, and return that.

    With `position`, only if it is still that change: the one that the operator was shown.
    """

    def skip(draft: Draft) -> Failing:
        failing = failing_change(draft.tx, root, consumer, position)
        cursors.skip(draft.tx, root, consumer)
        draft.mark()
        return failing

    return await ledger.write(skip)


async def forget_consumer(ledger: Ledger, root: str, consumer: str) -> bool:
    """Remove a consumer's cursor, which ends it wherever it runs. Returns whether it had one."""
    checks.name(consumer, "a consumer's name")
    return await ledger.write(lambda draft: cursors.forget(draft, root, consumer))

"""The commands that change partitions. None registers a root or takes the writer's claim."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import attrs
import click

from .._admin import actions, repairs, shown
from .._admin.repairs import Outcome, Repair
from .._ledger import catalog, queue
from .._ledger.ledger import Ledger
from .._model.records import Record, describe
from .._model.values import MAX_VALUE_BYTES
from ..providers.protocol import Reader
from . import consent, output, records
from .store import LARGEST, Store, command, find_state, root_option

_CHANGES = 20  # fields that are listed
_WHITESPACE = 4  # times the largest value, for JSON that is indented

_CONSEQUENCES = {
    "clear": "This drops the value.",
    "erase": "This removes its value, errors and metadata from all of its history, for good.",
    "delete": "This removes the partition and all of its history, for good.",
}


def _one_partition(function: Callable[..., Any]) -> Callable[..., Any]:
    revision = click.option(
        "--expected-revision",
        type=click.IntRange(0, LARGEST),
        metavar="REVISION",
        help="Only if the partition is at this revision; 0 if it does not exist.",
    )
    function = root_option(revision(consent.yes_option(function)))
    return click.argument("path")(click.argument("partition", required=False)(function))


@command("set")
@_one_partition
@click.option("--value", required=True, metavar="JSON", help="As stored; - is standard input.")
@click.option("--unchecked", is_flag=True, help="Though the application's own checks cannot run.")
async def set_(store: Store, value: str, yes: bool, **options: Any) -> None:
    """Replace a value with JSON that fits the state's newest type."""
    value = _standard_input() if value == "-" else value
    async with store.open(read_only=False) as ledger:
        repair, planned = await _plan(ledger, "set", value=value, **options)
        if doubts := await ledger.read(lambda tx: _doubts(tx, planned)):
            consent.ask(yes, _subject(planned), *_changes(planned), *doubts)
            repair = repair if yes else _pinned(repair, planned)
        done = await repair.apply(ledger)
    assert done.after is not None
    written = f"set revision {done.after.revision}, at version {done.after.version}."
    output.lines(f"{describe(repair.address)}: {written}", *([] if doubts else _changes(done)))
    if done.unchecked:
        output.note(f"Not checked: {', '.join(done.unchecked)}.")


def _standard_input() -> str:
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Pipe the value in.")
    data = sys.stdin.buffer.read(_WHITESPACE * MAX_VALUE_BYTES + 1)
    if len(data) > _WHITESPACE * MAX_VALUE_BYTES:
        raise ValueError("The value is over the limit of 16 MiB.")
    return data.decode(errors="surrogateescape")


def _doubts(tx: Reader, planned: Outcome) -> list[str]:
    """Why a `set` should be looked at first."""
    before, after = planned.before, planned.after
    assert after is not None
    doubts = []
    _, opened = catalog.declared(tx, planned.state.root, planned.state.path)
    if opened is not None and opened.version < after.version:
        doubts.append(
            f"The code that opened it last declares version {opened.version}, and could not read "
            f"this value, which is written as version {after.version}."
        )
    if before.value is None:
        return doubts
    doubts += _lost_for_good(tx, planned)
    if before.version != after.version:
        doubts.append(
            f"The stored value has version {before.version}. Yours is written as version "
            f"{after.version}, so no migration will be applied to it."
        )
    return doubts


def _lost_for_good(tx: Reader, planned: Outcome) -> list[str]:
    head_only = planned.state.retention.narrowed(catalog.stored_retention(tx)).revisions == 1
    return ["The state keeps no history, so the stored value is lost for good."] * head_only


def _changes(outcome: Outcome) -> list[str]:
    before, after = outcome.before, outcome.after
    assert after is not None
    changes = shown.changes(outcome.state, before, after) or []
    lines = [records.cut(line) for line in records.changes(changes[:_CHANGES])]
    return lines + [f"  and {len(changes) - _CHANGES:,} more fields"] * (len(changes) > _CHANGES)


@command("clear")
@_one_partition
async def clear(store: Store, **options: Any) -> None:
    """Drop a partition's value. Its history stays."""
    await _drop(store, "clear", **options)


@command("erase")
@_one_partition
async def erase(store: Store, **options: Any) -> None:
    """Remove a partition's values from all of its history."""
    await _drop(store, "erase", **options)


@command("delete")
@_one_partition
@click.option("--prefix", help="Without PARTITION: all partitions that start with this.")
async def delete(store: Store, prefix: str | None, **options: Any) -> None:
    """Remove a partition and its history, or all with a prefix."""
    if prefix is None:
        await _drop(store, "delete", **options)
    elif options.pop("partition") is not None or options.pop("expected_revision") is not None:
        raise click.UsageError("--prefix excludes PARTITION and --expected-revision.")
    else:
        await _delete_all(store, prefix, **options)


async def _delete_all(store: Store, prefix: str, path: str, root: str | None, yes: bool) -> None:
    async with store.open(read_only=False) as ledger:
        state = await ledger.read_as_writer(lambda tx: find_state(tx, root, path))
        total, first = await repairs.count(ledger, state, prefix)
        subject = describe((state.root, path, ""))
        names = f": {', '.join(map(repr, first))}{', …' * (total > len(first))}" if first else "."
        consent.ask(
            yes,
            f"{subject} has {output.counted(total, 'partition')} with the prefix {prefix!r}{names}",
            "This removes all with that prefix, their history and their waiting work, for good.",
        )
        count = await repairs.delete_all(ledger, state, prefix)
    output.lines(f"{subject}: deleted {output.counted(count, 'partition')}.")


async def _drop(store: Store, action: str, yes: bool, **options: Any) -> None:
    async with store.open(read_only=False) as ledger:
        repair, planned = await _plan(ledger, action, **options)
        consequence = await ledger.read(lambda tx: _consequence(tx, repair, planned))
        consent.ask(yes, _subject(planned), *consequence)
        done = await (repair if yes else _pinned(repair, planned)).apply(ledger)
    result = f"{action.removesuffix('e')}ed" if done.before.revision else "had no value"
    output.lines(f"{describe(repair.address)}: {result}.")


def _consequence(tx: Reader, repair: Repair, planned: Outcome) -> list[str]:
    stop = "This stops a load that is under way."
    lines = [_CONSEQUENCES[repair.action] if planned.before.revision else stop]
    if repair.action == "clear":
        return lines + (_lost_for_good(tx, planned) if planned.before.value is not None else [])
    waiting = queue.waits_for(tx, repair.address)
    return lines + ["It also removes the messages and effects that wait for it."] * waiting


async def _plan(
    ledger: Ledger, action: Any, path: str, partition: str | None, root: str | None, **terms: Any
) -> tuple[Repair, Outcome]:
    def plan(tx: Reader) -> tuple[Repair, Outcome]:
        state = find_state(tx, root, path)
        repair = Repair(action, state, state.address(partition), **terms)
        return repair, repair.preview(tx, ledger.now())

    return await ledger.read_as_writer(plan)


def _pinned(repair: Repair, planned: Outcome) -> Repair:
    """The answer was about the revision that was shown."""
    return attrs.evolve(repair, expected_revision=planned.before.revision)


def _subject(planned: Outcome) -> str:
    before: Record = planned.before
    if not before.revision:
        return f"{describe(before.address)} does not exist."
    brief = records.brief(shown.show(planned.state, before))
    return f"{describe(before.address)} is at revision {before.revision}: {brief}"


@command("invalidate")
@click.argument("path")
@click.argument("partition", required=False)
@root_option
@click.option("--prefix", help="Without PARTITION: only the partitions that start with this.")
async def invalidate(
    store: Store, path: str, partition: str | None, root: str | None, prefix: str | None
) -> None:
    """End the freshness of one partition, or of all."""
    if prefix is not None and partition is not None:
        raise click.UsageError("PARTITION and --prefix exclude each other.")
    async with store.open(read_only=False) as ledger:
        state = await ledger.read(lambda tx: find_state(tx, root, path))
        count = await actions.invalidate(ledger, state, partition, prefix)
    subject = describe((state.root, path, partition or ""))
    output.lines(f"{subject}: invalidated {output.counted(count, 'partition')}.")


COMMANDS = set_, clear, erase, delete, invalidate

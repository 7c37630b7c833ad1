"""The commands that only read. Each opens storage as a follower."""

from __future__ import annotations

import shlex
import sys
from datetime import datetime

import attrs
import click
import trio

from .._admin import backup, summary
from .._admin import tail as log
from .._admin.scans import Listing, finish
from .._admin.shown import Shown, history_page, moment, show
from .._admin.verify import verify as verify_ledger
from .._ledger import past
from .._ledger.ledger import Ledger
from .._ledger.session import system_time
from .._model import checks
from .._model.records import Tip, describe
from .._model.times import from_datetime
from ..providers.protocol import Reader, head_of
from . import mermaid, output, overview, records
from .store import (
    LARGEST,
    Store,
    choose,
    command,
    find_state,
    json_option,
    limit_option,
    root_option,
    roots,
)

_POLL = 0.1


def _number(least: int) -> click.IntRange:
    return click.IntRange(least, LARGEST)


@command("info")
@root_option
@json_option
async def info(store: Store, root: str | None, as_json: bool) -> None:
    """Roots, states, size, retention, claim, waiting work and consumers."""
    provider = await store.existing()
    async with Ledger.visit(provider) as ledger:
        found = await ledger.read(
            lambda tx: summary.gather(tx, provider.namespace, roots(tx, root), system_time())
        )
    (output.json if as_json else overview.print_summary)(found)


@command("ls")
@click.argument("path")
@root_option
@click.option("--status", type=click.Choice(summary.STATUSES, case_sensitive=False))
@click.option("--after", metavar="PARTITION", help="Start after this partition.")
@limit_option
@json_option
async def ls(
    store: Store,
    path: str,
    root: str | None,
    status: str | None,
    after: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """A page of a state's partitions."""
    if after is not None:
        checks.text(after, "--after", shortest=0)

    def read(tx: Reader) -> Listing:
        state = find_state(tx, root, path)
        return finish(Listing(state, system_time(), status=status, after=after, limit=limit), tx)

    async with store.open() as ledger:
        page = await ledger.read(read)
    columns, following = ("partition", "status", "revision", "committed_at"), page.after
    rows = [(h.partition or None, h.status, h.revision, moment(h.time)) for h in page.found]
    if as_json:
        partitions = [dict(zip(columns, row, strict=True)) for row in rows]
        output.json({"partitions": partitions, "next_after": following})
        return
    output.table(columns, rows)
    if following is not None:
        output.note(f"There are more. Go on with --after {shlex.quote(following)}.")


def _as_of(text: str) -> dict[str, int]:
    if text.isascii() and text.isdecimal():
        return {"position": int(text)}
    time = datetime.fromisoformat(text)
    if time.utcoffset() is None:
        raise ValueError("give a position, or a time with its zone, such as 2030-01-31T12:00Z.")
    return {"time": from_datetime(time)}


@command("get")
@click.argument("path")
@click.argument("partition", required=False)
@root_option
@click.option("--as-of", type=_as_of, metavar="POSITION|TIME", help="A time is ISO 8601.")
@json_option
async def get(
    store: Store,
    path: str,
    partition: str | None,
    root: str | None,
    as_of: dict[str, int] | None,
    as_json: bool,
) -> None:
    """A partition's head, or what it was in the past."""

    def read(tx: Reader) -> Shown:
        state = find_state(tx, root, path)
        address, now = state.address(partition), system_time()
        if as_of is None:
            return show(state, state.seen(head_of(tx, address), now), now)
        then = past.Past(tx, {path: state.retention}, now, **as_of)
        return show(state, state.seen(then.read([address])[0], as_of.get("time", 0)))

    async with store.open() as ledger:
        shown = await ledger.read(read)
    if as_json:
        output.json(shown)
        return
    metadata = output.compact(shown["metadata"]) if shown["metadata"] else None
    texts = {"error": records.fault(shown), "metadata": metadata, "value": records.value(shown)}
    output.fields((shown | texts | {"sensitive": None, "has_value": None}).items())


@command("history")
@click.argument("path")
@click.argument("partition", required=False)
@root_option
@click.option("--diff", is_flag=True, help="Show the fields that each revision changed.")
@click.option("--before", type=_number(1), metavar="REVISION", help="Start below this revision.")
@limit_option
@json_option
async def history(
    store: Store,
    path: str,
    partition: str | None,
    root: str | None,
    diff: bool,
    before: int | None,
    limit: int,
    as_json: bool,
) -> None:
    """A partition's revisions, newest first."""

    def read(tx: Reader, tip: Tip) -> tuple[list[Shown], bool]:
        state = find_state(tx, root, path)
        return history_page(tx, state, state.address(partition), before, limit, diff=diff)

    columns = "revision", "position", "operation", "committed_at"
    rows, array, more = list[list[object]](), output.Array(), True
    async with store.open() as ledger:
        while more and limit:
            page, more = await ledger.read_at_tip(read)  # this fails if the log was rewound
            for shown in page:
                before, limit = shown["revision"], limit - 1
                if as_json:
                    array.add(shown)
                elif diff:
                    output.lines(*_diff(shown))
                else:
                    rows.append([*(shown[column] for column in columns), records.brief(shown)])
    if as_json:
        array.close()
        return
    if not diff:
        output.table([*columns, "value"], rows)
    if more:
        output.note(f"There are more. Go on with --before {before}.")


def _diff(shown: Shown) -> list[str]:
    title = "revision {revision}, position {position}: {operation} at {committed_at}"
    lines = [title.format_map(shown)]
    if shown["changes"] is None:
        return [*lines, f"  = {records.brief(shown)}"]
    if shown["error"]:
        lines.append(f"  ! {records.fault(shown)}")
    return lines + records.changes(shown["changes"])


@command("tail")
@root_option
@click.option("--after", type=_number(0), metavar="POSITION", help="Start here, not at the end.")
@click.option("--limit", type=_number(1), help="Stop after so many records.")
@json_option
async def tail(
    store: Store, root: str | None, after: int | None, limit: int | None, as_json: bool
) -> None:
    """Commits as they happen, one record a line."""

    def begin(tx: Reader, _: Tip) -> int:
        roots(tx, root)
        return log.start(tx, after)

    def next_page(tx: Reader, _: Tip) -> log.Page:
        return log.Tail().page(tx, position)  # of every root, so that a gap means pruning

    left = limit or checks.MAX_NUMBER
    async with store.open() as ledger:
        position: int = await ledger.read_at_tip(begin)
        if after is None and not as_json:
            output.note(f"Waiting for commits after position {position}.")
        while True:
            page = await ledger.read_at_tip(next_page)
            for state, record in page.records:
                _note_gap(position, record.position - 1)
                position = record.position
                if root in (None, state.root):
                    shown = show(state, record)
                    output.lines(output.compact(shown) if as_json else _commit_line(shown))
                    if not (left := left - 1):
                        return
            _note_gap(position, page.reached)
            position = page.reached
            await trio.sleep(0 if page.records else _POLL)


def _note_gap(after: int, upto: int) -> None:
    if upto > after:
        output.note(f"Positions {after + 1} to {upto} are pruned.")


def _commit_line(shown: Shown) -> str:
    address = describe((shown["root"], shown["path"], shown["partition"] or ""))
    made = "revision {revision}  {operation}".format_map(shown)
    return (
        f"{shown['position']}  {shown['committed_at']}  {address}  {made}  {records.brief(shown)}"
    )


@command("manifest")
@root_option
@click.option("--mermaid", "as_mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@json_option
async def manifest(store: Store, root: str | None, as_mermaid: bool, as_json: bool) -> None:
    """A root's states, each as a writer last declared it."""
    if as_mermaid and as_json:
        raise click.UsageError("--mermaid and --json exclude each other.")
    async with store.open() as ledger:
        manifests = await ledger.read(lambda tx: roots(tx, root))
    chosen = manifests[choose("root", root, manifests)]
    output.lines(*(mermaid.flowchart if as_mermaid else output.indented)(chosen))


@command("export")
@click.option("--json", is_flag=True, expose_value=False, help="An export is always JSON Lines.")
async def export(store: Store) -> None:
    """One snapshot of a namespace, on standard output."""
    provider = await store.existing()
    with output.progress("Exporting", wanted=not sys.stdout.isatty()) as progress:
        await backup.export(provider, sys.stdout.buffer, progress=progress)


@command("verify")
@json_option
async def verify(store: Store, as_json: bool) -> None:
    """Check the ledger's invariants, and name what is broken."""
    found = await verify_ledger(await store.existing())
    if as_json:
        output.json({"ok": found.ok, **attrs.asdict(found)})
    elif found.ok:
        counts = (
            f"{found.records:,} records, {found.partitions:,} partitions, {found.cells:,} cells"
        )
        output.lines(f"No problems in {counts}.")
    else:
        output.lines(*found.problems)
    if not found.ok:
        raise ValueError("The ledger is damaged. Keep a copy of it, and restore from a backup.")


COMMANDS = info, ls, get, history, tail, manifest, export, verify

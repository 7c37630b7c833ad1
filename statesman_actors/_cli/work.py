"""The commands on work that does not get done: messages, effects and consumers."""

from __future__ import annotations

import click

from .._admin import actions
from .._admin.shown import stuck_item
from .._ledger import cursors
from .._ledger import stuck as stuck_work
from .._ledger.lags import Lag, Lags
from .._model.records import describe
from ..providers.protocol import Reader
from . import consent, output, records
from .store import Store, choose, command, find_root, json_option, limit_option, root_option


@command("stuck")
@root_option
@click.option("--after", metavar="ID", help="Start after this one.")
@limit_option
@json_option
async def stuck(
    store: Store, root: str | None, after: str | None, limit: int, as_json: bool
) -> None:
    """Parked messages and effects, and effects that are failing."""
    if after is not None:
        stuck_work.check_id(after)
    async with store.open() as ledger:
        page, following = await ledger.read(
            lambda tx: stuck_work.page_and_next(tx, find_root(tx, root), after, limit)
        )
    if as_json:
        output.json({"stuck": list(map(stuck_item, page)), "next_after": following})
        return
    columns = "id", "kind", "name", "path", "partition", "attempts", "state", "since", "error"
    rows = [
        stuck_item(each)
        | {"state": "parked" if each.parked else "failing", "error": records.cut(str(each.error))}
        for each in page
    ]
    if rows:
        output.table(columns, ([row[column] for column in columns] for row in rows))
    else:
        output.lines("Nothing is stuck.")
    if following is not None:
        output.note(f"There are more. Go on with --after {following}.")


@command("retry")
@click.argument("item_id", metavar="ID")
@root_option
async def retry(store: Store, item_id: str, root: str | None) -> None:
    """Have a stuck message or effect tried again."""
    async with store.open(read_only=False) as ledger:
        name = await ledger.read(lambda tx: find_root(tx, root))
        if not await actions.retry(ledger, name, item_id):
            raise ValueError(f"Nothing with the id {item_id} is stuck. `stuck` lists what is.")
    output.lines(f"{item_id} will be tried again.")


@command("discard")
@click.argument("item_id", metavar="ID")
@root_option
@consent.yes_option
async def discard(store: Store, item_id: str, root: str | None, yes: bool) -> None:
    """Remove a message or an effect for good."""
    missing = ValueError(f"There is no message or effect with the id {item_id}.")
    async with store.open(read_only=False) as ledger:
        name = await ledger.read_as_writer(lambda tx: find_root(tx, root))
        if (subject := await ledger.read(lambda tx: actions.waiting(tx, name, item_id))) is None:
            raise missing
        consent.ask(yes, f"This removes {subject}, for good.")
        if not await actions.discard(ledger, name, item_id):
            raise missing
    output.lines(f"Discarded {item_id}.")


@command("skip")
@click.argument("consumer")
@root_option
@click.option("--position", type=int, help="Only if it fails on the change at this position.")
@consent.yes_option
async def skip(
    store: Store, consumer: str, root: str | None, position: int | None, yes: bool
) -> None:
    """Move a consumer past the one change that it fails on."""
    async with store.open(read_only=False) as ledger:
        name = await ledger.read_as_writer(lambda tx: _root_of(tx, root, consumer))
        failing = await ledger.read(lambda tx: actions.failing_change(tx, name, consumer, position))
        subject = describe((name, failing.path, failing.partition or ""))
        consent.ask(
            yes,
            f"Consumer {consumer!r} fails on position {failing.position}, {subject}: "
            + records.cut(failing.error),
            "It will never be given that change again.",
        )
        await actions.skip_change(ledger, name, consumer, failing.position)
    output.lines(f"Consumer {consumer!r} goes on after position {failing.position}.")


@command("forget")
@click.argument("consumer")
@root_option
@consent.yes_option
async def forget(store: Store, consumer: str, root: str | None, yes: bool) -> None:
    """Remove a consumer's cursor, so that pruning may pass it."""

    def read(tx: Reader) -> tuple[str, Lag]:
        name = _root_of(tx, root, consumer)
        return name, Lags(name).at(tx)[consumer]

    async with store.open(read_only=False) as ledger:
        name, lag = await ledger.read_as_writer(read)
        consent.ask(
            yes,
            f"Consumer {consumer!r} is at position {lag.cursor.position}, {lag.lag:,} behind.",
            "This ends it wherever it runs, and what it has not handled may then be pruned.",
        )
        await actions.forget_consumer(ledger, name, consumer)
    output.lines(f"Forgot consumer {consumer!r}.")


def _root_of(tx: Reader, root: str | None, consumer: str) -> str:
    name = find_root(tx, root)
    choose("consumer", consumer, cursors.of_root(tx, name))
    return name


COMMANDS = stuck, retry, discard, skip, forget

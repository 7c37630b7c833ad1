"""The command that searches an index."""

from __future__ import annotations

import click

from .._admin import conditions, indexes
from .._admin.shown import Shown, show
from .._ledger import catalog
from .._ledger.session import system_time
from ..providers.protocol import Reader
from . import output, records
from .store import Store, command, find_state, json_option, limit_option, root_option


def _place(text: str) -> str:
    """A place in an index may hold any character, so it is shown in hex."""
    try:
        return bytes.fromhex(text).decode()
    except ValueError:
        raise ValueError("give what the page before printed.") from None


@command("find")
@click.argument("path")
@click.argument("wanted", metavar="FIELD=VALUE...", nargs=-1, required=True)
@root_option
@click.option("--after", type=_place, metavar="PLACE", help="As the page before printed it.")
@limit_option
@json_option
async def find(
    store: Store,
    path: str,
    wanted: tuple[str, ...],
    root: str | None,
    after: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Partitions by an indexed field. A range is FIELD>=VALUE, FIELD<=VALUE or both."""

    def read(tx: Reader) -> tuple[list[Shown], indexes.Found]:
        state, now = find_state(tx, root, path), system_time()
        where = conditions.where(wanted, catalog.indexes(tx, state.root, path))
        try:
            found = indexes.find(tx, state, where, after, limit, now)
        except TypeError as error:  # a value that the field cannot hold
            raise ValueError(str(error)) from None
        return [show(state, head, now) for head in found.heads], found

    async with store.open() as ledger:
        heads, found = await ledger.read(read)
    following = None if found.after is None else found.after.encode().hex()
    if as_json:
        output.json({"partitions": heads, "next_after": following, "unsure": found.unsure})
        return
    columns = "partition", "status", "revision"
    rows = ([*(head[column] for column in columns), records.brief(head)] for head in heads)
    output.table([*columns, "value"], rows)
    if found.unsure:
        unsure = output.counted(found.unsure, "other partition")
        output.note(f"{unsure} may match. Only the application's code can tell.")
    if following is not None:
        output.note(f"There may be more. Go on with --after {following}.")


COMMANDS = (find,)

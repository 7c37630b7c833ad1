"""The commands that change a store as a whole. None registers a root or takes the claim."""

from __future__ import annotations

import sys

import click

from .._admin import backup
from .._ledger import catalog
from .._ledger.ledger import Ledger
from .._model.records import describe
from ..providers.sql.connection import FORMAT
from . import output
from .store import Store, choose, command, find_state, root_option


@command("restore")
@click.argument("file")
async def restore(store: Store, file: str) -> None:
    """Fill empty storage from an export. FILE may be -."""
    store.provider(read_only=False)  # a bad STORE is refused before a long file is read
    if file == "-" and sys.stdin is None:
        raise ValueError("Standard input is closed. Pipe the export in, or name its file.")
    # Python aborts if it exits while a thread waits in `sys.stdin`, as one does after Ctrl-C.
    source = open(0, "rb", closefd=False) if file == "-" else file  # noqa: SIM115
    with output.progress("Restoring") as progress:
        done = await backup.restore_into(
            lambda namespace: store.provider(namespace or "default", read_only=False),
            source,
            progress,
        )
    namespace = store.namespace or done.namespace or "default"
    output.lines(
        f"Restored {done.records:,} records, up to position {done.position}, "
        f"into namespace {namespace}."
    )


@command("release")
async def release(store: Store) -> None:
    """Free a dead single writer's claim."""
    async with store.open(read_only=False) as ledger:
        token = await ledger.break_claim()
    output.lines("No claim stands." if token is None else f"Released the claim of token {token}.")


@command("lift-sensitive")
@click.argument("path")
@root_option
async def lift_sensitive(store: Store, path: str, root: str | None) -> None:
    """Stop hiding a state that was once declared sensitive."""
    async with store.open(read_only=False) as ledger:
        state = await ledger.read(lambda tx: find_state(tx, root, path))
        subject = describe((state.root, path, ""))
        if not state.hidden:
            output.lines(f"{subject} is not sensitive. Nothing was changed.")
            return
        hidden = await ledger.write(lambda d: catalog.lift_sensitive(d.tx, state.root, path))
    output.lines(
        f"{subject} is not sensitive now, but stays hidden: its type has a secret field."
        if hidden
        else f"{subject} is no longer sensitive: commands and the view now show its values.",
        "An opener that still declares it sensitive, or with a secret field, marks it again.",
        "Running roots keep it sensitive until they are restarted.",
    )


@command("migrate", namespaced=False)
async def migrate(store: Store) -> None:
    """Bring the tables, which all namespaces share, to this release's format."""
    found, names = await store.contents()
    any_namespace = choose("namespace", None, names[:1])
    async with Ledger.visit(store.provider(any_namespace, read_only=False)):
        pass  # a writer migrates as it opens
    if found == FORMAT:
        output.lines(f"The store already has format {FORMAT}. Nothing was changed.")
        return
    output.lines(
        f"Migrated {output.counted(len(names), 'namespace')} "
        f"from format {found} to format {FORMAT}.",
        "Processes of earlier releases can no longer use the store.",
    )


COMMANDS = restore, release, lift_sensitive, migrate

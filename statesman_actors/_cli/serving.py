"""The command that serves the inspector from storage alone."""

from __future__ import annotations

import signal

import click
import trio

from . import output
from .store import Store, command, find_root, root_option


@command("serve")
@root_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--operate", is_flag=True, help="Let the page change things.")
async def serve(store: Store, root: str | None, port: int, operate: bool) -> None:
    """The inspector, on loopback, until Ctrl-C."""
    from ..web import Access, serving  # only this command needs the extra

    async with store.open(read_only=not operate) as ledger:
        name = await ledger.read(lambda tx: find_root(tx, root))

        def announce(url: str) -> None:
            output.lines(url)
            may = "see values and change things" if operate else "see values, but change nothing"
            output.note(f"Whoever has this URL can {may}. Ctrl-C stops it.")

        access = Access.OPERATE if operate else Access.VALUES
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            await serving.serve(ledger, name, port, access, announce, signals.__anext__)


COMMANDS = (serve,)

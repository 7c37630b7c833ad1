"""From the arguments that every command shares to an open ledger and a state in it."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Any

import attrs
import click
import trio

from .. import providers
from .._admin import stored
from .._admin.stored import StoredState
from .._admin.threads import in_thread
from .._ledger.ledger import Ledger
from .._ledger.retrying import patiently
from ..providers import inspection
from ..providers.protocol import Reader
from ..providers.sql.provider import SqlProvider

_URL = re.compile(r"([a-zA-Z][\w+.-]*)://(.*)", re.DOTALL)
_PASSWORD = re.compile(r"//[^:/]*:(.+)@|password\s*=\s*('[^']*'|[^&\s]+)", re.DOTALL)
_CONNINFO = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service)\s*=")
_LISTED = 20
LARGEST = 10**15

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
root_option = click.option("--root", metavar="NAME", help="The root, if there are several.")
limit_option = click.option(
    "--limit", type=click.IntRange(1, LARGEST), default=100, show_default=True
)
_namespace_option = click.option(
    "--namespace", metavar="NAME", help="The namespace, if there are several."
)


@attrs.frozen
class Store:
    location: str = attrs.field(repr=False)
    namespace: str | None

    def provider(self, namespace: str = "default", *, read_only: bool) -> SqlProvider:
        """For `--namespace` if that was given, else for `namespace`."""
        if self.namespace is not None:
            namespace = self.namespace
        url = _URL.fullmatch(self.location)
        if _CONNINFO.match(self.location):
            raise ValueError("STORE is a SQLite path or a postgresql:// URL, not key=value pairs.")
        if url is None:
            return providers.SQLiteProvider(self.location, namespace=namespace, read_only=read_only)
        if url[1] not in ("postgres", "postgresql"):
            raise ValueError(f"STORE is a SQLite path or a postgresql:// URL, not {url[1]}://")
        if "@" in re.sub(r"^[^@/]*@", "", url[2]):  # part of a password would be taken for a host
            raise ValueError("In a URL's password or options, write @ as %40 and / as %2F.")
        return providers.PostgresProvider(self.location, namespace=namespace, read_only=read_only)

    async def contents(self) -> inspection.Contents:
        probe = self.provider(read_only=True)
        return await patiently(lambda: in_thread(inspection.contents, probe))

    async def existing(self, *, read_only: bool = True) -> SqlProvider:
        """A provider for a namespace that is there already, so that opening it creates nothing."""
        names = (await self.contents()).namespaces
        return self.provider(choose("namespace", self.namespace, names), read_only=read_only)

    @contextlib.asynccontextmanager
    async def open(self, *, read_only: bool = True) -> AsyncIterator[Ledger]:
        async with Ledger.visit(await self.existing(read_only=read_only)) as ledger:
            yield ledger


def command(
    name: str, *, namespaced: bool = True
) -> Callable[[Callable[..., Awaitable[None]]], click.Command]:
    """Make a command of an async function whose first parameter is the `Store`."""

    def decorate(function: Callable[..., Awaitable[None]]) -> click.Command:
        @functools.wraps(function)
        def run(store: str, namespace: str | None = None, **options: Any) -> None:
            trio.run(functools.partial(function, Store(store, namespace), **options))

        chosen = _namespace_option(run) if namespaced else run
        return click.command(name)(click.argument("store")(chosen))

    return decorate


def choose(kind: str, wanted: str | None, names: Collection[str]) -> str:
    """The one that is wanted, or the only one."""
    if wanted is None and len(names) == 1:
        return next(iter(names))
    if wanted is not None and wanted in names:
        return wanted
    listed = ", ".join(sorted(names)[:_LISTED]) + (", …" if len(names) > _LISTED else "")
    if not names:
        raise ValueError(f"The store has no {kind} yet. Open it with the application first.")
    if wanted is None:
        raise ValueError(f"There are several {kind}s: {listed}. Choose one with --{kind}.")
    raise ValueError(f"There is no {kind} {wanted!r}. Choose from: {listed}.")


def roots(tx: Reader, wanted: str | None) -> dict[str, Any]:
    """The manifest of the root that is wanted, or of every root."""
    manifests = stored.usable_manifests(tx)
    return manifests if wanted is None else {wanted: manifests[choose("root", wanted, manifests)]}


def find_root(tx: Reader, wanted: str | None) -> str:
    return choose("root", wanted, roots(tx, wanted))


def find_state(tx: Reader, root: str | None, path: str) -> StoredState:
    names = roots(tx, root)
    known = [state for state in stored.states(tx) if state.root in names]
    choose("state", path, {state.path for state in known})
    by_root = {state.root: state for state in known if state.path == path}
    return by_root[choose("root", root, by_root)]


def without_passwords(message: str, arguments: Sequence[str]) -> str:
    """A message may quote any argument, such as a URL that was put in the wrong place."""
    for match in (match for argument in arguments for match in _PASSWORD.finditer(argument)):
        password = match[1] or match[2]
        for form in {password, repr(password)[1:-1], re.sub("/+", "/", password)}:
            message = re.sub(rf"(?<=[:=\"]) *{re.escape(form)}(?![\w])", "***", message)
    return message

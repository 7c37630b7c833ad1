"""The inspector by itself, on loopback, for `statesman-actors serve`.

Any page in the operator's browser can send requests to loopback. So the URL has a random token, and
the `Host` must be loopback's own name, which a rebound domain's is not. The token is in the path
rather than in a cookie, because a browser would send that to every other port as well.
"""

from __future__ import annotations

import logging
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import trio
from starlette.datastructures import Headers
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from .._ledger.ledger import Ledger
from . import protocol
from .access import Access
from .app import application
from .source import Source

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")  # a tunnel may change the port


async def serve(
    ledger: Ledger,
    root: str,
    port: int,
    access: Access,
    announce: Callable[[str], object],
    until: Callable[[], Awaitable[Any]],
) -> None:
    """Call `announce` with the URL, and serve until `until` returns."""
    try:
        from hypercorn.config import Config
        from hypercorn.trio import serve as run_server
    except ImportError as error:
        raise ImportError("serve needs: pip install 'statesman-actors[web]'") from error
    source, token = Source(ledger, root), secrets.token_urlsafe(24)
    app: Any = _behind(token, application(lambda _: source, lambda _: access))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ValueError(f"Port {port} cannot be used: {error.strerror}.") from None
    url = "http://{}:{}/{}/".format(*listener.getsockname(), token)
    log = logging.getLogger("statesman_actors.web")
    bind = f"fd://{listener.detach()}"
    config = Config.from_mapping(bind=bind, graceful_timeout=0.5, errorlog=log)
    async with trio.open_nursery() as nursery:
        await nursery.start(partial(run_server, shutdown_trigger=until), app, config)
        announce(url)


def _behind(token: str, app: ASGIApp) -> ASGIApp:
    router = Router([Mount(f"/{token}", app)])

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http" and (reason := _refusal(scope, token)):
            await protocol.json({"error": reason}, 403)(scope, receive, send)
        else:
            await router(scope, receive, send)

    return guard


def _refusal(scope: Scope, token: str) -> str | None:
    if not _LOOPBACK.fullmatch(Headers(scope=scope).get("Host", "")):
        return "The Host must be 127.0.0.1 or localhost."
    given = scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return "Open the URL that `statesman-actors serve` printed, with its token."
    return None

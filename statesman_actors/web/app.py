"""The routes. Every request is authorized first, and then answered in the root's own loop."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from .._admin.shown import Shown
from .._runtime.root import Root
from . import mending, overview, protocol, records, tail
from .access import Access
from .asking import Ask, Forbidden
from .source import NotFound, RootSource, Source

Authorize = Callable[[Request], Access | Awaitable[Access]]
Answer = Callable[[Ask], Awaitable[Shown]]

STREAM_SECONDS = 60.0
"""A stream then ends, and a browser resumes it. Some servers do not stop while one is open."""

_READS: dict[str, Answer] = {
    "api/session": overview.session,
    "api/manifest": overview.manifest,
    "api/health": overview.health,
    "api/states": overview.states,
    "api/rate": overview.rate,
    "api/stuck": overview.stuck,
    "api/consumers": overview.consumers,
    "api/partitions": records.partitions,
    "api/head": records.head,
    "api/history": records.history,
}
_ACTIONS: dict[str, Answer] = {
    "api/signal": mending.signal,
    "api/invalidate": mending.invalidate,
    "api/retry": mending.retry,
    "api/discard": mending.discard,
    "api/skip": mending.skip,
    "api/forget": mending.forget,
}


def inspector(root: Root | Callable[[Request], Root], *, authorize: Authorize) -> ASGIApp:
    """An ASGI application that shows a root, to mount under any prefix.

    `authorize(request)` returns the request's `Access`, and may be async. If the root is opened
    only later, in a lifespan, give a function that finds it from the request.
    """
    if not (isinstance(root, Root) or callable(root)):
        raise TypeError(f"expected a Root or a function that gives one, not {type(root).__name__}")
    last: tuple[Root, Source] | None = None

    def source_for(request: Request) -> Source:
        nonlocal last
        found = root if isinstance(root, Root) else root(request)
        if not isinstance(found, Root):
            raise TypeError(
                f"the inspector's function must give a Root, not {type(found).__name__}"
            )
        if last is None or last[0] is not found:
            last = found, RootSource(found)
        return last[1]

    return application(source_for, authorize)


def application(source_for: Callable[[Request], Source], authorize: Authorize) -> ASGIApp:
    """It is a bare router, so that `request.app` is still the service that mounts it."""
    if not callable(authorize):
        raise TypeError(f"authorize must be a function, not {type(authorize).__name__}")
    return Router([Route("/{route:path}", _Endpoint(source_for, authorize))])


class _Endpoint:
    def __init__(self, source_for: Callable[[Request], Source], authorize: Authorize) -> None:
        self._source_for, self._authorize = source_for, authorize
        self._files = protocol.page_files()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            access = await self._access(request)
        except (HTTPException, Forbidden) as refusal:
            await protocol.failure(refusal, Access.NONE)(scope, receive, send)
            return
        ask = Ask(self._source_for(request), access, request.query_params)

        async def respond() -> None:
            response: ASGIApp
            try:
                response = await self._response(request, ask)
            except (HTTPException, *protocol.EXPECTED) as error:
                response = protocol.failure(error, access)
            await response(scope, receive, send)

        await (protocol.while_connected(request, respond) if request.method == "GET" else respond())

    async def _access(self, request: Request) -> Access:
        given = self._authorize(request)
        access = await given if inspect.isawaitable(given) else given
        if not isinstance(access, Access):
            raise TypeError(f"authorize must return an Access, not {type(access).__name__}")
        if access is Access.NONE:
            raise Forbidden("This request has no access to the inspector.")
        return access

    async def _response(self, request: Request, ask: Ask) -> ASGIApp:
        route, run = request.path_params["route"], ask.source.run
        if not (
            route in _READS or route in _ACTIONS or route in self._files or route == "api/tail"
        ):
            raise NotFound("The inspector has no such route.")
        if request.method != (method := "POST" if route in _ACTIONS else "GET"):
            raise HTTPException(405, f"This route takes {method}.", {"Allow": method})
        if route in _ACTIONS:
            ask.require(Access.OPERATE)
            protocol.check_origin(request)
            ask = ask._replace(given=await protocol.body_of(request))
            return protocol.json(await run(_ACTIONS[route], ask))
        if route in _READS:
            response = protocol.json(await run(_READS[route], ask))
            return protocol.with_etag(request, response) if route == "api/head" else response
        if route in self._files:
            content, media = self._files[route]
            return Response(content, 200, protocol.HEADERS, media)
        stream = tail.Stream(ask, request.headers.get("Last-Event-ID"))
        await run(stream.begin)
        return partial(self._stream, request, ask.source, stream)

    async def _stream(
        self,
        request: Request,
        source: Source,
        stream: tail.Stream,
        _: Scope,
        __: Receive,
        send: Send,
    ) -> None:
        """Each page is authorized anew, so a stream ends with its client's access."""

        async def emit(body: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        headers = protocol.HEADERS | {
            "Content-Type": "text/event-stream",
            "X-Accel-Buffering": "no",
        }
        raw = [(name.lower().encode(), text.encode()) for name, text in headers.items()]
        ends, last = anyio.current_time() + STREAM_SECONDS, b""
        with contextlib.suppress(OSError):  # how some servers say that the client has left
            await send({"type": "http.response.start", "status": 200, "headers": raw})
            await emit(b"retry: 500\n\n")
            access = Access.NONE
            try:
                while anyio.current_time() < ends:
                    access = await self._access(request)
                    await emit(await source.run(stream.next_events, access))
                    await anyio.sleep(tail.POLL)
            except HTTPException as refusal:
                last = tail.event("failed", {"error": refusal.detail})
            except protocol.EXPECTED as error:
                last = tail.event("failed", {"error": protocol.explain(error, access)[1]})
            await emit(last, more=False)

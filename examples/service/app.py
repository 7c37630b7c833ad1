"""The HTTP side: revisions as ETags, a webhook that invalidates, and server-sent events."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx
import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

import statesman_actors as sa

from .states import Notice, notice, settings

T = TypeVar("T")

MAX_BODY_BYTES = 64 * 1024


def create_app(provider: sa.Provider, upstream_url: str) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, sa.Root]]:
        async with (
            httpx.AsyncClient(base_url=upstream_url, trust_env=False) as client,
            sa.open_root("tenants", [settings, notice], provider, deps=client) as root,
        ):
            yield {"root": root}

    routes = [
        Route("/tenants/{tenant}/settings", get_settings),
        Route("/tenants/{tenant}/settings/events", stream_settings),
        Route("/tenants/{tenant}/notice", get_notice),
        Route("/tenants/{tenant}/notice", put_notice, methods=["PUT"]),
        Route("/webhooks/settings-changed/{tenant}", settings_changed, methods=["POST"]),
        Route("/health", health),
    ]
    return Starlette(
        routes=routes,
        lifespan=lifespan,
        exception_handlers={sa.ProviderError: storage_failed},
        max_body_size=MAX_BODY_BYTES,
    )


async def get_settings(request: Request) -> Response:
    snapshot = await handle_for(request, settings).get(allow_last_known_on_fault=True)
    if not snapshot.has_value:
        raise HTTPException(503, "The upstream is failing, and no earlier settings are known.")
    if snapshot.value is None:
        raise HTTPException(404, "No such tenant.")
    return respond(snapshot)


async def settings_changed(request: Request) -> Response:
    await handle_for(request, settings).invalidate()
    return Response(status_code=204)


async def stream_settings(request: Request) -> Response:
    return StreamingResponse(
        events(handle_for(request, settings)),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store"},
    )


async def events(handle: sa.Handle[Any]) -> AsyncIterator[bytes]:
    """JSON escapes line breaks, so no value can end its event or forge another."""
    async with handle.watch() as changes:
        async for snapshot in changes:
            yield b"id: %d\ndata: %s\n\n" % (snapshot.revision, to_json(snapshot))


async def get_notice(request: Request) -> Response:
    return respond(await handle_for(request, notice).get())


async def put_notice(request: Request) -> Response:
    handle, revision = handle_for(request, notice), required_revision(request)
    try:
        value = msgspec.json.decode(await request.body(), type=Notice)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"The body is not a notice: {error}") from None
    try:
        return respond(await handle.set(value, expected_revision=revision))
    except sa.ConcurrencyError:
        raise HTTPException(412, "The notice has changed. Read it again.") from None


async def health(request: Request) -> Response:
    root: sa.Root = request.state.root
    report = await root.health()
    body = {"ok": report.ok, "subscribers": root.statistics().subscribers}
    return JSONResponse(body, 200 if report.storage_ok else 503)


async def storage_failed(request: Request, error: Exception) -> Response:
    return Response("Storage is unavailable. Nothing was written.", 503, media_type="text/plain")


def handle_for(request: Request, state: sa.State[T]) -> sa.Handle[T]:
    root: sa.Root = request.state.root
    try:
        return root.handle(state, request.path_params["tenant"])
    except ValueError as error:
        raise HTTPException(400, f"Not a tenant's name: {error}") from None


def required_revision(request: Request) -> int:
    if "If-Match" not in request.headers:
        raise HTTPException(428, "Send the notice's ETag in If-Match.")
    if not (tag := re.fullmatch(r'"(0|[1-9][0-9]{0,17})"', request.headers["If-Match"])):
        raise HTTPException(412, "If-Match must be one ETag of this notice.")
    return int(tag[1])


def respond(snapshot: sa.Snapshot[Any]) -> Response:
    """Only a number goes into a header. Users' text stays in the JSON body."""
    headers = {"ETag": f'"{snapshot.revision}"'}
    return Response(to_json(snapshot), headers=headers, media_type="application/json")


def to_json(snapshot: sa.Snapshot[Any]) -> bytes:
    """A fault's message may name internal hosts, so clients get only the status."""
    value = snapshot.value if snapshot.has_value else None
    return msgspec.json.encode({"status": snapshot.status, "value": value})

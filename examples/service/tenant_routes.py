"""A tenant's routes: revisions as ETags, a webhook that invalidates, and server-sent events."""

import re
from collections.abc import AsyncIterator
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import statesman_actors as sa

from .account_states import Permission
from .tenant_states import Notice, notice, settings
from .web import body_of, permissions_of, require, root_of

T = TypeVar("T")


async def get_settings(request: Request) -> Response:
    await require(request, Permission.READ)
    snapshot = await handle_for(request, settings).get(allow_last_known_on_fault=True)
    if not snapshot.has_value:
        raise HTTPException(503, "The upstream is failing, and no earlier settings are known.")
    if snapshot.value is None:
        raise HTTPException(404, "No such tenant.")
    return respond(snapshot)


async def settings_changed(request: Request) -> Response:
    await require(request, Permission.INVALIDATE)
    await handle_for(request, settings).invalidate()
    return Response(status_code=204)


async def stream_settings(request: Request) -> Response:
    await require(request, Permission.READ)
    return StreamingResponse(
        events(request, handle_for(request, settings)),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store"},
    )


async def events(request: Request, handle: sa.Handle[Any]) -> AsyncIterator[bytes]:
    """JSON escapes line breaks, so no value can end its event or forge another."""
    async with handle.watch() as changes:
        async for snapshot in changes:
            if Permission.READ not in (await permissions_of(request) or ()):
                return
            yield b"id: %d\ndata: %s\n\n" % (snapshot.revision, to_json(snapshot))


async def get_notice(request: Request) -> Response:
    await require(request, Permission.READ)
    return respond(await handle_for(request, notice).get())


async def put_notice(request: Request) -> Response:
    await require(request, Permission.EDIT)
    handle, revision = handle_for(request, notice), required_revision(request)
    value = await body_of(request, Notice)
    try:
        return respond(await handle.set(value, expected_revision=revision))
    except sa.ConcurrencyError:
        raise HTTPException(412, "The notice has changed. Read it again.") from None


def handle_for(request: Request, state: sa.State[T]) -> sa.Handle[T]:
    try:
        return root_of(request).handle(state, request.path_params["tenant"])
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


routes = [
    Route("/tenants/{tenant}/settings", get_settings),
    Route("/tenants/{tenant}/settings/events", stream_settings),
    Route("/tenants/{tenant}/notice", get_notice),
    Route("/tenants/{tenant}/notice", put_notice, methods=["PUT"]),
    Route("/webhooks/settings-changed/{tenant}", settings_changed, methods=["POST"]),
]

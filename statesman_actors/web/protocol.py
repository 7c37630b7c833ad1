"""The HTTP around the answers: headers, errors, origins, bodies, files and clients that leave."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from pathlib import PurePath

import anyio
import msgspec
import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from .._model.errors import ReadOnlyError, StatesmanError, WriterChangedError
from .access import Access
from .asking import Forbidden
from .source import NotFound

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
EXPECTED = Forbidden, ValueError, msgspec.DecodeError, StatesmanError, trio.ClosedResourceError
"""The errors that `explain` knows."""

_MOST_BODY_BYTES = 16 * 1024
_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def json(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    every = {**HEADERS, **(headers or {})}
    return Response(msgspec.json.encode(document), status, every, "application/json")


def with_etag(request: Request, response: Response) -> Response:
    """The tag is of the whole answer, which also changes with time and with the access level."""
    tag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
    known = request.headers.get("If-None-Match", "").split(",")
    if {tag, "*"} & {each.strip().removeprefix("W/") for each in known}:
        return Response(None, 304, {**HEADERS, "ETag": tag})
    response.headers["ETag"] = tag
    return response


def page_files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and type by its route. No request's text ever becomes a file's name."""
    found = {
        f"page/{file.name}": (file.read_bytes(), _MEDIA[suffix])
        for file in files(__package__).joinpath("page").iterdir()
        if (suffix := PurePath(file.name).suffix) in _MEDIA
    }
    found[""] = found.pop("page/index.html")
    return found


def failure(error: Exception, access: Access) -> Response:
    if isinstance(error, HTTPException):
        return json({"error": error.detail}, error.status_code, error.headers)
    status, message = explain(error, access)
    return json({"error": message}, status)


def explain(error: Exception, access: Access) -> tuple[int, str]:
    """Storage's own words may quote what is stored, so they count as values."""
    said = f"{error}" if access >= Access.VALUES else type(error).__name__
    if isinstance(error, msgspec.DecodeError):
        return 500, "A stored row cannot be read. Run `statesman-actors verify`."
    if isinstance(error, ReadOnlyError | WriterChangedError):
        return 409, said
    if isinstance(error, StatesmanError | trio.ClosedResourceError):
        return 503, said
    status = 403 if isinstance(error, Forbidden) else 404 if isinstance(error, NotFound) else 400
    return status, str(error).encode(errors="replace").decode()


def check_origin(request: Request) -> None:
    """Browsers say who made a request. Behind a proxy, only `Sec-Fetch-Site` may still be right."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        own = site == "same-origin"
    else:
        own = origin is None or origin.partition("://")[2] == request.headers.get("Host")
    if not own:
        raise Forbidden("A request from another origin may change nothing.")


async def body_of(request: Request) -> dict[str, object]:
    """No form can send this type, so even a browser that names no origin has to ask first."""
    if request.headers.get("Content-Type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "Send a JSON object, with Content-Type: application/json.")
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BODY_BYTES:
                raise HTTPException(413, "The body is too large.")
        return msgspec.json.decode(body, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError, RecursionError, ClientDisconnect) as error:
        raise ValueError(f"The body must be a JSON object: {error}") from None


async def while_connected(request: Request, work: Callable[[], Awaitable[None]]) -> None:
    """Cancel `work` if the client leaves."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        tasks.cancel_scope.cancel()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await work()
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from group.exceptions[0].__cause__

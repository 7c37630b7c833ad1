"""Logging in and out. Nothing here ends an old login: its state lets it expire."""

from typing import Annotated

import attrs
import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import statesman_actors as sa

from .account_states import LOGIN_SECONDS, Login, login, user
from .credentials import NAME, login_key, new_token, password_matches
from .web import body_of, login_of, require, root_of, unauthorized


@attrs.frozen
class Credentials:
    name: Annotated[str, msgspec.Meta(pattern=rf"^{NAME}\Z")]
    password: str = attrs.field(repr=False)


async def log_in(request: Request) -> Response:
    root, given = root_of(request), await body_of(request, Credentials)
    owner = root.handle(user, given.name)
    known = await owner.get()
    stored = known.value.password_hash if known.has_value else b""
    refusal = unauthorized("The name or the password is wrong.")
    if not await password_matches(given.password, stored):
        raise refusal

    token = new_token(given.name)
    session = root.handle(login, login_key(token))

    def start(tx: sa.Transaction) -> None:
        """The user may have been deleted, or made anew, while the password was checked."""
        if tx.get(owner).id != known.value.id:
            raise refusal
        tx.set(session, Login(given.name, known.value.id))

    try:
        await root.transact([owner, session], start)
    except sa.StateUnavailableError:
        raise refusal from None
    body = {"token": token, "expires_in": LOGIN_SECONDS}
    return JSONResponse(body, 201, {"Cache-Control": "no-store"})


async def log_out(request: Request) -> Response:
    await require(request)
    await root_of(request).handle(login, login_of(request)).delete()
    return Response(status_code=204)


routes = [
    Route("/login", log_in, methods=["POST"]),
    Route("/login", log_out, methods=["DELETE"]),
]

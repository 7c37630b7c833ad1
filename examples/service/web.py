"""What the routes share: the root, and the checks of a request's body and caller."""

from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

import statesman_actors as sa

from .account_states import Permission, permissions
from .credentials import login_key

T = TypeVar("T")


def root_of(request: Request) -> sa.Root:
    root: sa.Root = request.state.root
    return root


async def body_of(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"The body is wrong: {error}") from None


def unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def login_of(request: Request) -> str:
    """The partition of the login that the request claims to have."""
    try:
        return login_key(request.headers.get("Authorization", "").removeprefix("Bearer "))
    except ValueError:
        raise unauthorized("Send a login's token as 'Authorization: Bearer TOKEN'.") from None


async def permissions_of(request: Request) -> frozenset[Permission] | None:
    return (await root_of(request).handle(permissions, login_of(request)).get()).value


async def require(request: Request, *needed: Permission) -> None:
    """Refuse a request that has no live login, or whose login lacks one of these."""
    held = await permissions_of(request)
    if held is None:
        raise unauthorized("This login has ended, or never was. Log in again.")
    if missing := set(needed) - held:
        raise HTTPException(403, f"This needs the permission '{min(missing)}'.")

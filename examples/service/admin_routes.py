"""Users and roles. Every route here needs the permission `admin`."""

import contextlib
import re
from typing import Annotated
from uuid import uuid4

import attrs
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import statesman_actors as sa

from .account_states import Permission, User, grants, login, user
from .credentials import MIN_PASSWORD, NAME, hash_password
from .web import body_of, require, root_of

PAGE = 50


@attrs.frozen
class NewUser:
    password: Annotated[str, msgspec.Meta(min_length=MIN_PASSWORD)] = attrs.field(repr=False)
    roles: frozenset[str] = frozenset()


async def add_first_admin(root: sa.Root, password: str) -> None:
    """Make the user and the role `admin`. Whichever of them exists is left as it is."""
    admin = User(uuid4(), frozenset({"admin"}), await hash_password(password))
    with contextlib.suppress(sa.ConcurrencyError):
        await root.handle(grants, "admin").set(frozenset(Permission), expected_revision=0)
    with contextlib.suppress(sa.ConcurrencyError):
        await root.handle(user, "admin").set(admin, expected_revision=0)


async def add_user(request: Request) -> Response:
    await require(request, Permission.ADMIN)
    handle, given = user_of(request), await body_of(request, NewUser)
    roles = frozenset(map(checked, given.roles))
    try:
        await handle.set(
            User(uuid4(), roles, await hash_password(given.password)), expected_revision=0
        )
    except sa.ConcurrencyError:
        raise HTTPException(409, "That name is taken.") from None
    return Response(status_code=201)


async def set_roles(request: Request) -> Response:
    await require(request, Permission.ADMIN)
    roles = frozenset(map(checked, await body_of(request, list[str])))
    try:
        await user_of(request).update(lambda old: attrs.evolve(old, roles=roles))
    except sa.StateUnavailableError:
        raise HTTPException(404, "No such user.") from None
    return Response(status_code=204)


async def delete_user(request: Request) -> Response:
    """The first step ends all access. If the second fails, the request can be repeated."""
    await require(request, Permission.ADMIN)
    handle = user_of(request)
    await handle.delete()
    await root_of(request).delete(login, partition_prefix=f"{handle.partition}/")
    return Response(status_code=204)


async def set_grants(request: Request) -> Response:
    await require(request, Permission.ADMIN)
    granted = await body_of(request, frozenset[Permission])
    await root_of(request).handle(grants, checked(request.path_params["role"])).set(granted)
    return Response(status_code=204)


async def list_users(request: Request) -> Response:
    await require(request, Permission.ADMIN)
    where = {"roles": checked(request.path_params["role"])}
    after = checked(request.query_params["after"]) if "after" in request.query_params else None
    page = await root_of(request).find(user, where, after=after, limit=PAGE)
    users = [{"name": found.partition, "roles": sorted(found.value.roles)} for found in page]
    return JSONResponse({"users": users, "next": page[-1].partition if len(page) == PAGE else None})


def user_of(request: Request) -> sa.Handle[User]:
    return root_of(request).handle(user, checked(request.path_params["name"]))


def checked(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise HTTPException(400, f"A name must match {NAME}.")
    return name


routes = [
    Route("/admin/users/{name}", add_user, methods=["POST"]),
    Route("/admin/users/{name}", delete_user, methods=["DELETE"]),
    Route("/admin/users/{name}/roles", set_roles, methods=["PUT"]),
    Route("/admin/roles/{role}", set_grants, methods=["PUT"]),
    Route("/admin/roles/{role}/users", list_users),
]

"""The inspector, behind the service's own logins and permissions."""

import base64

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Mount

from statesman_actors.web import Access, inspector

from .account_states import Permission, permissions
from .credentials import login_key
from .web import root_of

LEVELS = {
    Permission.MONITOR: Access.METADATA,
    Permission.INSPECT: Access.VALUES,
    Permission.ADMIN: Access.OPERATE,
}


async def authorize(request: Request) -> Access:
    try:
        login = root_of(request).handle(permissions, login_key(token_of(request)))
    except ValueError:
        raise challenge() from None
    if (held := (await login.get()).value) is None:
        raise challenge()
    return max((LEVELS.get(permission, Access.NONE) for permission in held), default=Access.NONE)


def token_of(request: Request) -> str:
    """A browser cannot be told to send `Bearer`, so there the token is typed as the password."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return base64.b64decode(given).decode().partition(":")[2] if scheme == "Basic" else given


def challenge() -> HTTPException:
    message = "Give a login's token as the password."
    return HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="inspector"'})


routes = [Mount("/inspector", inspector(root_of, authorize=authorize))]

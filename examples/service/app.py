"""The application: one root for its whole life, and all the routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

import statesman_actors as sa

from . import admin_routes, inspecting, login_routes, tenant_routes
from .account_states import grants, login, permissions, user
from .tenant_states import notice, settings
from .web import root_of

MAX_BODY_BYTES = 64 * 1024
STATES = (settings, notice, user, login, grants, permissions)


def create_app(provider: sa.Provider, upstream_url: str, admin_password: str) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, sa.Root]]:
        async with (
            httpx.AsyncClient(base_url=upstream_url, trust_env=False) as client,
            sa.open_root("tenants", STATES, provider, deps=client) as root,
        ):
            await admin_routes.add_first_admin(root, admin_password)
            yield {"root": root}

    routes = [*login_routes.routes, *tenant_routes.routes, *admin_routes.routes]
    return Starlette(
        routes=[*routes, *inspecting.routes, Route("/health", health)],
        lifespan=lifespan,
        exception_handlers={sa.ProviderError: storage_failed},
        max_body_size=MAX_BODY_BYTES,
    )


async def health(request: Request) -> Response:
    root = root_of(request)
    report = await root.health()
    body = {"ok": report.ok, "subscribers": root.statistics().subscribers}
    return JSONResponse(body, 200 if report.storage_ok else 503)


async def storage_failed(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Storage is unavailable. Send the request again.", 503)

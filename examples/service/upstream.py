"""A flaky upstream, standing in for the system that owns the tenants' settings."""

import attrs
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route


@attrs.define
class Upstream:
    """Answers `POST /settings` with the settings of those listed tenants that it knows.

    It fails every `fail_every`-th request: with 429 if it has a `retry_after`, or else with 503.
    """

    tenants: dict[str, dict[str, object]]
    fail_every: int | None = None
    retry_after: str | None = None
    requests: int = 0

    def app(self) -> Starlette:
        return Starlette(routes=[Route("/settings", self._settings, methods=["POST"])])

    async def _settings(self, request: Request) -> Response:
        self.requests += 1
        if self.fail_every and self.requests % self.fail_every == 0:
            if self.retry_after is None:
                return Response(status_code=503)
            return Response(status_code=429, headers={"Retry-After": self.retry_after})
        asked = await request.json()
        return JSONResponse({name: self.tenants[name] for name in asked if name in self.tenants})

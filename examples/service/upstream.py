"""A flaky upstream, standing in for the system that owns the tenants' settings."""

import attrs
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route


@attrs.define
class Upstream:
    """Answers `GET /settings?tenant=...`, and fails every `fail_every`-th request."""

    tenants: dict[str, dict[str, object]]
    fail_every: int | None = None
    requests: int = 0

    def app(self) -> Starlette:
        return Starlette(routes=[Route("/settings", self._settings)])

    async def _settings(self, request: Request) -> Response:
        self.requests += 1
        if self.fail_every and self.requests % self.fail_every == 0:
            return Response(status_code=503)
        found = self.tenants.get(request.query_params.get("tenant", ""))
        return Response(status_code=404) if found is None else JSONResponse(found)

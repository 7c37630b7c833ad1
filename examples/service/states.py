"""The service's states: settings that an upstream owns, and a notice that the service owns."""

import attrs
import httpx
import msgspec

import statesman_actors as sa


@attrs.frozen
class Settings:
    plan: str
    seats: int


@attrs.frozen
class Notice:
    text: str


async def load_settings(
    load: sa.LoadContext[Settings | None, httpx.AsyncClient],
) -> Settings | None:
    """An unknown tenant is a value, so it is cached too. Anything raised is a fault."""
    response = await load.deps.get("/settings", params={"tenant": load.partition})
    if response.status_code == httpx.codes.NOT_FOUND:
        return None
    return msgspec.json.decode(response.raise_for_status().content, type=Settings)


settings = sa.State(
    "tenant/settings",
    Settings | None,
    partitioned=True,
    loader=load_settings,
    freshness=sa.Freshness(fresh_for=60, stale_while_revalidate=300, keep_last_known_for=86_400),
    refresh=sa.Refresh(timeout=5, max_concurrent=20),
)
notice = sa.State("tenant/notice", Notice, partitioned=True, initial=Notice(""))

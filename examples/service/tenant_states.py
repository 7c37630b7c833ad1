"""A tenant's states: settings that an upstream owns, and a notice that the service owns."""

import re
import time
from email.utils import parsedate_to_datetime

import attrs
import httpx
import msgspec

import statesman_actors as sa

DEFAULT_PAUSE, LONGEST_PAUSE = 10, 300


@attrs.frozen
class Settings:
    plan: str
    seats: int


@attrs.frozen
class Notice:
    text: str


async def load_settings(
    loads: list[sa.LoadContext[Settings | None, httpx.AsyncClient]],
) -> dict[str, Settings | None]:
    """An unknown tenant is a value, so it is cached too. Anything raised is a fault."""
    client, tenants = loads[0].deps, [load.partition for load in loads]
    response = await client.post("/settings", json=tenants)
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or (
        response.is_error and "Retry-After" in response.headers
    ):
        raise sa.RetryAfter(pause_for(response.headers.get("Retry-After", "")))
    found = msgspec.json.decode(response.raise_for_status().content, type=dict[str, Settings])
    return {tenant: found.get(tenant) for tenant in tenants}


def pause_for(retry_after: str) -> float:
    """The header is seconds or a date. The cap keeps a wrong one from stopping loads for good."""
    if re.fullmatch("[0-9]+", retry_after):
        return min(float(retry_after), LONGEST_PAUSE)
    try:
        seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return DEFAULT_PAUSE
    return min(max(seconds, 0), LONGEST_PAUSE)


settings = sa.State(
    "tenant/settings",
    Settings | None,
    partitioned=True,
    loader=sa.batched(load_settings, max_size=100),
    freshness=sa.Freshness(fresh_for=60, stale_while_revalidate=300),
    refresh=sa.Refresh(timeout=5, max_concurrent=4),
    # These two bound the cache: unread tenants leave, and the others keep one value.
    expire_after=86_400,
    retention=sa.Retention(revisions=1),
)
notice = sa.State("tenant/notice", Notice, partitioned=True, initial=Notice(""))

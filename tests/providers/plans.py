"""What the tests of one-trip commits share."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime.upkeep import pruner
from tests.providers.postgres_proxy import Proxy

blocking = trio.to_thread.run_sync


async def fetch(load):
    return f"loaded {load.partition}"


count = sa.State("count", int, partitioned=True, initial=0)
text = sa.State("text", str, partitioned=True)
page = sa.State(
    "page",
    str,
    partitioned=True,
    loader=fetch,
    freshness=sa.Freshness(fresh_for=60),
    refresh=sa.Refresh(across_processes=True),
)
secret = sa.State("secret", str, partitioned=True, sensitive=True)
STATES = [count, text, page, secret]


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.location) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def no_pruning(monkeypatch):
    """Its commits would be counted too."""
    monkeypatch.setattr(pruner, "_DELAY", 3600)


def opened(url, **options):
    return sa.open_root("app", STATES, sa.PostgresProvider(url, **options))


@contextlib.asynccontextmanager
async def two_roots(postgres, proxy):
    """The first is behind the proxy. The second has committed last."""
    async with opened(proxy.url) as root, opened(postgres.location) as other:
        await add(root, "own")
        await add(other, "other")
        proxy.flights.clear()
        yield root, other
    assert (await sa.verify(postgres.provider(read_only=True))).problems == ()


async def add(root, partition, **options):
    return await root.handle(count, partition).update(lambda n: n + 1, **options)


def write_trips(proxy):
    """How each write transaction since the last call went: as a "plan", or the "long" way.

    A plan is sent whole before any answer is read. The long way reads the tip first.
    """
    flights, proxy.flights = proxy.flights, []
    statements = [statement for flight in flights for statement in flight]
    locks = sum("FOR UPDATE" in statement for statement in statements)
    plans = sum("RETURNING value" in statement for statement in statements)
    return ["plan"] * plans + ["long"] * (locks - plans)


def place(snapshot):
    return snapshot.value, snapshot.revision, snapshot.position, snapshot.committed_at


async def stored(postgres, state, partition):
    async with opened(postgres.location, read_only=True) as root:
        return await root.handle(state, partition).get()

"""How long the inspector's routes take, and how long they hold up the event loop and a writer."""

import gc
import time

import httpx
import trio

import statesman_actors as sa
from statesman_actors.web import Access, inspector
from tests.benchmarks.bank import Account, account, empty_storage, fill, name
from tests.benchmarks.harness import effort, table, timed


def _routes(count):
    state, middle = f"state={account.path}", name(count // 2)
    return {
        "`states`, not counted": "states?counts=0",
        "`states`": "states",
        "`partitions`": f"partitions?{state}&after={middle}",
        "`partitions`, a status that none has": f"partitions?{state}&status=faulted",
        "`head`": f"head?{state}&partition={middle}",
        "`history`": f"history?{state}&partition={middle}",
        **{f"`{route}`": route for route in ("health", "rate", "stuck", "consumers", "manifest")},
    }


async def _ask(client, route):
    """A list that is cut short by time is followed to its end."""
    answer = (await client.get(route)).raise_for_status().json()
    while answer.get("partitions") == [] and answer["next_after"]:
        following = await client.get(f"{route}&after={answer['next_after']}")
        answer = following.raise_for_status().json()


async def _measure(root, client, route):
    """Milliseconds: the request's, the loop's longest stall, and the slowest write's meanwhile."""
    stalls, writes, handle = [0], [0], root.handle(account, "busy")

    async def tick():
        while True:
            stalls.append(await timed(trio.sleep(0.001)) - 0.001)

    async def write():
        while True:
            writes.append(await timed(handle.set(Account())))
            await trio.sleep(0.005)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tick)
        nursery.start_soon(write)
        await trio.sleep(0.002)
        start = time.perf_counter()
        await _ask(client, route)
        seconds = time.perf_counter() - start
        await trio.sleep(0.002)
        nursery.cancel_scope.cancel()
    return [each * 1e3 for each in (seconds, max(stalls), max(writes))]


async def _all_routes(storage, count):
    await fill(storage, count, count)
    async with sa.open_root("bank", [account], storage.provider()) as root:
        transport = httpx.ASGITransport(inspector(root, authorize=lambda _: Access.VALUES))
        async with httpx.AsyncClient(
            transport=transport, base_url="http://localhost/api/"
        ) as client:
            await _measure(root, client, "session")
            gc.collect()
            return {title: await _measure(root, client, to) for title, to in _routes(count).items()}


def routes():
    few, many = effort.sized(1_000), effort.sized(1_000_000)
    for kind in "sqlite", "postgres", "memory":
        with empty_storage(kind) as small, empty_storage(kind) as large:
            among_few = trio.run(_all_routes, small, few)
            among_many = trio.run(_all_routes, large, many)
        header = (
            f"{few:,} partitions, ms",
            f"{many:,}, ms",
            "Longest stall, ms",
            "Slowest write, ms",
        )
        rows = [[title, among_few[title][0], *found] for title, found in among_many.items()]
        table(f"The inspector on {kind}, while one task writes", ["Route", *header], rows)

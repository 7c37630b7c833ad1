"""How long the inspector's routes take, and how long they hold up the event loop and a writer."""

import gc
import time

import httpx
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from statesman_actors.web import Access, inspector
from tests.benchmarks.bank import Account, account, empty_storage, fill, name
from tests.benchmarks.commands import indexed, make_trouble, poisonable
from tests.benchmarks.harness import effort, table, timed

PLAIN = poisonable()


async def _load(_):
    return Account()


_listening = sa.State("rate", Account, loader=_load, refresh=sa.Refresh(on_signals=["news"]))


async def reads(_, count):
    state, middle = f"state={account.path}", name(count // 2)
    return {
        "The page": "../",
        "`session`": "session",
        "`states`, not counted": "states?counts=0",
        "`states`": "states",
        "`partitions`": f"partitions?{state}&after={middle}",
        "`partitions`, a status that none has": f"partitions?{state}&status=faulted",
        "`head`": f"head?{state}&partition={middle}",
        "`history`": f"history?{state}&partition={middle}",
        **{f"`{route}`": route for route in ("health", "rate", "stuck", "consumers", "manifest")},
        "`tail`, a first page of 250": "tail?recent=250",
        "`tail`, from far behind": "tail?after=0",
    }


async def actions(root, count):
    """Each is a route with its body."""
    first, second = await make_trouble(root, PLAIN, 2)
    await root.handle(_listening).get()
    state, failing = {"state": account.path}, {"consumer": "failing"}
    return {
        "`signal`": ("signal", {"name": "news"}),
        "`retry`": ("retry", {"id": first}),
        "`discard`": ("discard", {"id": second}),
        "`skip`": ("skip", failing | {"position": 1}),
        "`forget`": ("forget", failing),
        "`invalidate`, one": ("invalidate", state | {"partition": name(count // 2)}),
        "`invalidate`, a prefix of ten": ("invalidate", state | {"prefix": name(0)[:-1]}),
    }


async def _searches(*_):
    where = f"partitions?state={account.path}&where="
    return {
        "A page, where all match": where + '{"owner":"ada"}',
        "A page of 500": where + '{"owner":"ada"}&limit=500',
        "A range that none is in": where + '{"owner":"ada","balance":{"low":2}}',
    }


def _to_the_first_tick(application):
    """httpx waits for the end of an answer, so this leaves a stream after its first page."""

    async def leaving(scope, receive, send):
        async def pass_on(message):
            ticked = b"event: tick" in message.get("body", b"")
            await send(message | {"more_body": False} if ticked else message)

        await application(scope, receive, pass_on if scope["path"] == "/api/tail" else send)

    return leaving


async def _ask(client, route):
    """A list that is cut short by time is followed to its end."""
    if isinstance(route, tuple):
        (await client.post(route[0], json=route[1])).raise_for_status()
        return
    response = (await client.get(route)).raise_for_status()
    if route.startswith("tail"):
        assert "event: commit" in response.text
        return
    answer = response.json() if route.startswith("partitions") else {}
    while answer.get("partitions") == [] and answer["next_after"]:
        following = await client.get(f"{route}&after={answer['next_after']}")
        answer = following.raise_for_status().json()


async def _measure(handle, client, route):
    """Milliseconds: the request's, the loop's longest stall, and the slowest write's meanwhile."""
    stalls, writes = [0], [0]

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


async def time_routes(storage, count, state, questions):
    await fill(storage, count, count)
    async with sa.open_root("bank", [state, _listening], storage.provider()) as root:
        await settle(root)
        asked = await questions(root, count)
        application = inspector(root, authorize=lambda _: Access.OPERATE)
        transport, busy = (
            httpx.ASGITransport(_to_the_first_tick(application)),
            root.handle(state, "busy"),
        )
        async with httpx.AsyncClient(
            transport=transport, base_url="http://localhost/api/"
        ) as client:
            await _measure(busy, client, "session")
            gc.collect()
            return {title: await _measure(busy, client, to) for title, to in asked.items()}


def _compare(title, kind, many, state, questions):
    few, many = effort.sized(1_000), effort.sized(many)
    with empty_storage(kind) as small, empty_storage(kind) as large:
        among_few = trio.run(time_routes, small, few, state, questions)
        among_many = trio.run(time_routes, large, many, state, questions)
    header = f"{few:,} partitions, ms", f"{many:,}, ms", "Longest stall, ms", "Slowest write, ms"
    rows = [[route, among_few[route][0], *found] for route, found in among_many.items()]
    table(f"{title} on {kind}, while one task writes", ["Route", *header], rows)


def routes():
    """Searches have fewer partitions, because building their index takes most of the run."""
    for kind in "sqlite", "postgres", "memory":
        _compare("The inspector", kind, 1_000_000, PLAIN, reads)
        _compare("The inspector's actions", kind, 1_000_000, PLAIN, actions)
        _compare("The inspector's searches", kind, 50_000, indexed, _searches)

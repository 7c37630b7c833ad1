"""Requests to the inspector with odd routes, parameters, headers and bodies, at each access level.

They go straight to the ASGI application, since an HTTP client would refuse to send some of them.
"""

import json
import random
import re
from collections import Counter
from typing import NamedTuple
from urllib.parse import quote

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from statesman_actors.web import Access, app, inspector
from tests.web.shop import AWKWARD, HUGE, LONG, PRIVATE, SECRET, Shop

from . import odd

CASES = 400
ROUTES = {
    **dict.fromkeys(["", "page/main.js"], ""),
    **dict.fromkeys(["api/session", "api/manifest", "api/health", "api/rate", "api/consumers"], ""),
    "api/states": "counts?",
    "api/stuck": "after? limit?",
    "api/partitions": "state prefix? status? after? limit? | state where after? limit?",
    "api/head": "state partition",
    "api/history": "state partition before? limit?",
    "api/tail": "state? after? recent?",
    "api/signal": "name partition?",
    "api/invalidate": "state partition? prefix?",
    "api/retry": "id",
    "api/discard": "id",
    "api/skip": "consumer position",
    "api/forget": "consumer",
}
"""The parameters of each. `?` marks those that may be left out, and `|` another form."""

_SOUND = {
    "state": ["shop/order", "shop/order", "shop/price", "shop/token", "motto"],
    "partition": ["ada", "ada", "api", "bad", "tea", AWKWARD, LONG],
    "prefix": ["", "a", "b"],
    "status": ["ready", "faulted"],
    "where": [
        {"site": "berlin"},
        {"site": "berlin", "total": {"low": 1, "high": 9}},
        {"site": {"low": "a"}},
        {"price": "0.10"},
        {"price": {"low": "0", "high": "1.5"}},
    ],
    "name": ["prices"],
    "consumer": ["mailer"],
    "position": [3],
    **{name: [0, 1, 2, 9] for name in ("after", "before", "limit", "recent", "counts")},
}
_HEADERS = {
    "if-none-match": ['"abc", W/"d"', "*"],
    "last-event-id": ["0", "5"],
    "origin": ["http://localhost", "null"],
    "sec-fetch-site": ["same-origin", "cross-site"],
    "content-type": ["application/json; charset=utf-8", "text/plain"],
    "content-length": ["0", "5"],
    "cookie": ["access=OPERATE"],
    "host": ["localhost"],
}
_PYTHONS_WORDS = re.compile(
    "codec can't|Traceback|invalid literal|Exceeds the limit|object has no|not supported between"
)


class Request(NamedTuple):
    access: Access
    method: str
    route: str
    query: bytes
    headers: dict
    body: bytes


def _bytes(text):
    return text.encode(errors="surrogatepass")


def _parameters(rng, route, sound):
    names = rng.choice(ROUTES[route].split("|")).split()
    wanted = [name.rstrip("?") for name in names if rng.random() < (0.4 if "?" in name else 0.97)]
    wanted += rng.choices([*sound, "access", "sensitive"], k=rng.random() < 0.1)
    return {name: rng.choice(sound.get(name, ["OPERATE"])) for name in wanted}


def _query(rng, given):
    pairs = []
    for name, sound in [*given.items()] * rng.choice([1] * 9 + [2]):
        text = json.dumps(sound) if name == "where" else str(sound)
        if rng.random() < (0.7 if name == "where" else 0.25):
            text = odd.document(rng, sound) if name == "where" else odd.text(rng, text)
        raw = _bytes(text) if rng.random() < 0.05 else quote(_bytes(text)).encode()
        pairs.append(name.encode() + b"=" + raw)
    return b"&".join(pairs) + rng.choice([b""] * 30 + [b"&", b"%", b"&=%ff", b"\xff", b";a"])


def _body(rng, given):
    sound = json.dumps(given)
    changed = odd.document(rng, given)
    return _bytes(rng.choice([sound, changed, changed, changed, odd.text(rng, sound)]))


def _request(rng, sound):
    route = rng.choices(list(ROUTES), [1 + len(names.split()) for names in ROUTES.values()])[0]
    given, action = _parameters(rng, route, sound), route in app._ACTIONS
    method = "POST" if action else "GET"
    headers = {"host": "localhost", "content-type": "application/json"}
    for name in rng.sample(list(_HEADERS), rng.choice([0, 0, 1, 3])):
        value = rng.choice(_HEADERS[name])
        headers[name] = rng.choice([value, odd.text(rng, value)])
    if rng.random() < 0.08:
        method = rng.choice(["GET", "GET", "POST", "HEAD", "PUT", "OPTIONS"])
    if rng.random() < 0.04:
        route = odd.text(rng, route)
    query = _query(rng, given) if not action or method != "POST" else b""
    access = rng.choices(list(Access), [1, 3, 3, 12] if action else [1, 6, 6, 3])[0]
    return Request(access, method, route, query, headers, _body(rng, given) if action else b"")


async def _send(application, request):
    """The status, headers and body. The client leaves a stream after its first page."""
    answered, sent = trio.Event(), []
    chunks = [(request.body[7:], False), (request.body[:7], True)]

    async def receive():
        if not chunks:
            await answered.wait()
            return {"type": "http.disconnect"}
        body, more = chunks.pop()
        return {"type": "http.request", "body": body, "more_body": more}

    async def send(message):
        sent.append(message)
        if b"event: tick" in message.get("body", b""):
            answered.set()

    headers = [(name.encode(), _bytes(value)) for name, value in request.headers.items()]
    path = _bytes(f"/{request.route}").decode(errors="replace")  # as a server would
    scope = {"type": "http", "method": request.method, "path": path, "headers": headers}
    await application(
        scope | {"query_string": request.query, "level": request.access}, receive, send
    )
    start, *parts = sent
    return start["status"], dict(start["headers"]), b"".join(p["body"] for p in parts).decode()


def _judge(request, status, headers, text):
    assert status < 500 and "event: failed" not in text, f"a server error: {status} {text}"
    assert all(value.decode().isprintable() for value in headers.values()), "a broken header"
    assert SECRET not in text, "a sensitive value is shown"
    if request.access < Access.VALUES:
        shown = [each for each in (PRIVATE, f":{HUGE}", "paris") if each in text]
        assert all(each in repr(request) for each in shown), f"{shown} is above the access level"
        searched = request.route == "api/partitions" and re.search(b"(^|&)where=", request.query)
        assert status >= 400 or not searched, "a search is above the access level"
    if "\n" in request.route and status == 404:  # Starlette's router matches no such path
        return
    least = Access.METADATA if request.method == "GET" else Access.OPERATE
    assert request.access >= least or status >= 400, "it was served without access"
    assert request.access or status == 403, "it was looked at without access"
    if status >= 400:
        cause = json.loads(text)["error"]
        assert len(cause) > 15 and not _PYTHONS_WORDS.search(cause), f"no clear cause: {cause}"
    elif headers.get(b"content-type") == b"application/json":
        json.loads(text)


async def run(seed, fresh):
    """It needs a `MockClock`. It stands still for requests, so the root starts no write itself."""
    rng, counts, shop, clock = random.Random(seed), Counter(), Shop(), trio.lowlevel.current_clock()

    async def stored():
        return len(shop.loaded), await provider.read(lambda tx: (tx.tip(), tx.scan("", None, 999)))

    async def at_rest():
        clock.rate = 1
        await settle(root)
        clock.rate = 0
        return await stored()

    with fresh() as storage:
        async with shop.open(storage.provider()):
            pass
        async with sa.open_root("shop", shop.states, provider := storage.provider()) as root:
            application = inspector(root, authorize=lambda request: request.scope["level"])
            ids = [each.id for each in await root.stuck()]
            sound = _SOUND | {"id": ids, "after": [*_SOUND["after"], "ada", ids[0]]}
            before = await at_rest()
            try:
                for _ in range(CASES):
                    request = _request(rng, sound)
                    status, *answer = await _send(application, request)
                    _judge(request, status, *answer)
                    counts[status] += 1
                    if request.method == "POST" and status == 200:
                        before = await at_rest()
                    else:
                        assert await stored() == before, "a read or a refusal wrote or loaded"
            except Exception as error:
                error.add_note(f"Seed {seed}: {str(request)[:1500]}")
                raise
            finally:
                clock.rate = 1
        assert (await sa.verify(storage.provider())).problems == ()
    return counts

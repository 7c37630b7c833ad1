"""The inspector on a real server on loopback, mounted under a prefix."""

import contextlib
import ssl
from functools import partial

import httpx
import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.applications import Starlette
from starlette.routing import Mount

from statesman_actors.web import Access, inspector

PREFIX = "/ops/look inside"
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, and quicker to make than the default


def by_cookie(request):
    """Tests choose their own access."""
    return Access[request.cookies.get("access", "OPERATE")]


def client_for(url, **options):
    return httpx.AsyncClient(base_url=url, trust_env=False, timeout=30, verify=_TLS, **options)


@contextlib.asynccontextmanager
async def serving(root, authorize=by_cookie):
    """Gives the inspector's URL."""
    app = Starlette(routes=[Mount(PREFIX, inspector(root, authorize=authorize))])
    config = Config.from_mapping(bind="127.0.0.1:0", graceful_timeout=0, loglevel="CRITICAL")
    stop = trio.Event()
    async with trio.open_nursery() as nursery:
        urls = await nursery.start(partial(serve, shutdown_trigger=stop.wait), app, config)
        yield f"{urls[0]}{PREFIX}/"
        stop.set()


@contextlib.asynccontextmanager
async def looking_at(root, authorize=by_cookie):
    async with serving(root, authorize) as url, client_for(url) as client:
        yield client


def at(level):
    return {"Cookie": f"access={level.name}"}


async def read(client, route, **parameters):
    answer = await client.get(f"api/{route}", params=parameters)
    assert answer.status_code == 200, answer.text
    return answer.json()


async def do(client, route, **body):
    answer = await client.post(f"api/{route}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


async def events(answer):
    """The name and the data of each server-sent event."""
    name = None
    async for line in answer.aiter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, line.removeprefix("data: ")

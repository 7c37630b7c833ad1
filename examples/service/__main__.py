"""Run the service and its flaky upstream on loopback, until Ctrl-C."""

import argparse
import os
import signal
from functools import partial

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.applications import Starlette

import statesman_actors as sa

from .app import create_app
from .credentials import MIN_PASSWORD
from .upstream import Upstream


async def start(nursery: trio.Nursery, app: Starlette, port: int, stop: trio.Event) -> str:
    """Serve `app` until `stop` is set, and return its URL. Port 0 is any free port."""
    config = Config.from_mapping(bind=f"127.0.0.1:{port}", graceful_timeout=1, loglevel="WARNING")
    urls: list[str] = await nursery.start(partial(serve, shutdown_trigger=stop.wait), app, config)
    return urls[0]


async def main(port: int, database: str, admin_password: str) -> None:
    upstream = Upstream({"acme": {"plan": "team", "seats": 25}}, fail_every=3)
    provider = sa.SQLiteProvider(database, retention=sa.Retention(revisions=100))
    stop = trio.Event()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            upstream_url = await start(nursery, upstream.app(), 0, stop)
            app = create_app(provider, upstream_url, admin_password)
            url = await start(nursery, app, port, stop)
            print(f"Listening on {url}", flush=True)
            await anext(signals)
            stop.set()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m examples.service", description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--database", default="service.db")
    arguments = parser.parse_args()
    password = os.environ.get("ADMIN_PASSWORD", "")
    if len(password) < MIN_PASSWORD:
        parser.error(f"set ADMIN_PASSWORD to a password of at least {MIN_PASSWORD} characters")
    trio.run(main, arguments.port, arguments.database, password)

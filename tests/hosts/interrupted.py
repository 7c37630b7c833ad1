"""A program that writes until Ctrl-C, and prints how many of its writes returned."""

import asyncio
import contextlib
import signal
import sys

import uvloop

import statesman_actors as sa
from tests.living.domain import Add, account
from tests.storages import SharedStorage
from tests.threads import leaving_no_thread

returned = 0


def note_one():
    global returned
    returned += 1
    if returned == 20:
        print("ready", flush=True)


async def in_asyncio(provider):
    async with sa.open_root("app", [account], provider) as root:
        while True:
            await root.handle(account, "a").dispatch(Add(1))
            note_one()


def in_a_bare_loop(provider):
    """Nothing turns Ctrl-C into a cancellation here, so the program does."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(in_asyncio(provider))
    try:
        loop.run_until_complete(task)
    finally:
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        loop.close()


def through(portal):
    while True:
        portal.call(portal.root.handle(account, "a").dispatch, Add(1))
        note_one()


def in_a_portal(provider):
    with sa.open_portal("app", [account], provider) as portal:
        through(portal)


def in_a_portal_left_open(provider):
    global left_open
    left_open = sa.open_portal("app", [account], provider)
    through(left_open.__enter__())


HOSTS = {
    "asyncio": lambda provider: asyncio.run(in_asyncio(provider)),
    "uvloop": lambda provider: uvloop.run(in_asyncio(provider)),
    "bare loop": in_a_bare_loop,
    "portal": in_a_portal,
    "portal left open": in_a_portal_left_open,
}

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    host, location = sys.argv[1:]
    try:
        with contextlib.nullcontext() if host.endswith("left open") else leaving_no_thread():
            HOSTS[host](SharedStorage(location).provider(single_writer=True))
    except KeyboardInterrupt:
        print(returned)

"""A process that starts one effect, and ends it when it is told: `worker.py LOCATION`."""

import sys

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.actors.domain import Call, Note, calling, inboxes
from tests.storages import SharedStorage


async def main(location):
    running = trio.Event()

    async def handle(effect, context):
        print(context.id, flush=True)
        running.set()
        with trio.CancelScope(shield=True):  # so it has a result even after losing its lease
            await trio.to_thread.run_sync(sys.stdin.readline)
        return Note(f"{effect.text} by the worker")

    state = inboxes(effects={Call: handle})
    async with sa.open_root("app", [state], SharedStorage(location).provider()) as root:
        await root.handle(state, "a").update(calling("first", "second"))
        await running.wait()
        await settle(root)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])

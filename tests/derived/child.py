"""Another process: `python -m tests.derived.child PLACE`. It makes each line's writes."""

import json
import sys

import trio

import statesman_actors as sa
from tests.derived.formulas import STORED, write
from tests.storages import SharedStorage


async def main(location):
    async with sa.open_root("app", STORED.values(), SharedStorage(location).provider()) as root:
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            for each in json.loads(line):
                await write(root, STORED, *each)
            print(flush=True)


if __name__ == "__main__":
    trio.run(main, sys.argv[1])

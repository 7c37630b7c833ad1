"""One real second process that runs command after command, since each start takes half a second."""

import io
import json
import subprocess
import sys
from pathlib import Path

import trio

from statesman_actors._cli import main


class Terminal:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        line = [sys.executable, "-m", __name__]
        self._process = subprocess.Popen(line, cwd=Path(__file__).parents[2], **pipes)

    async def run(self, store, command, *arguments, stdin="", status=0):
        """What it printed, on both streams."""
        request = json.dumps([[command, store, *arguments], stdin])
        found, printed = json.loads(await trio.to_thread.run_sync(self._ask, request))
        assert found == status, printed
        return printed

    def _ask(self, request):
        print(request, file=self._process.stdin, flush=True)
        return self._process.stdout.readline()

    def close(self):
        self._process.communicate()


if __name__ == "__main__":
    for request in sys.__stdin__:
        arguments, given = json.loads(request)
        sys.stdin = io.TextIOWrapper(io.BytesIO(given.encode()), "utf-8")
        sys.stdout = sys.stderr = screen = io.TextIOWrapper(io.BytesIO(), "utf-8")
        status = main(arguments)
        screen.seek(0)
        print(json.dumps([status, screen.read()]), file=sys.__stdout__, flush=True)

"""Child processes that play a role on shared storage, and talk to the test through a pipe."""

import contextlib
import os
import signal
import traceback

import trio

from tests.processes.forked import CONTEXT
from tests.storages import SharedStorage


class Line:
    """Either end of the pipe."""

    def __init__(self, pipe):
        self._pipe = pipe

    def send(self, message=None):
        self._pipe.send(message)

    def has_news(self):
        return self._pipe.poll()

    async def receive(self):
        with trio.fail_after(90):
            await trio.lowlevel.wait_readable(self._pipe.fileno())
        message = self._pipe.recv()
        if isinstance(message, ChildProcessError):
            raise message
        return message

    def wait(self):
        """Block this thread until a message comes."""
        return self._pipe.recv()


class Child(Line):
    """Runs `await role(line, storage, *arguments)`, and sends what that returns."""

    def __init__(self, role, location, arguments):
        mine, theirs = CONTEXT.Pipe()
        super().__init__(mine)
        self._process = CONTEXT.Process(target=_play, args=(role, theirs, location, arguments))
        self._process.start()
        theirs.close()

    def pause(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.join()

    def close(self):
        self.kill()
        self._pipe.close()


@contextlib.contextmanager
def children(storage):
    """Yields `start(role, *arguments)`. Every child is killed on the way out."""
    with contextlib.ExitStack() as stack:

        def start(role, *arguments):
            child = Child(role, storage.location, arguments)
            stack.callback(child.close)
            return child

        yield start


async def meet(line):
    """In a child: wait for `release`."""
    line.send("ready")
    await line.receive()


async def release(group):
    """Let the children go on together, once all have reached `meet`."""
    assert await gather(group) == ["ready"] * len(group)
    for child in group:
        child.send()


async def gather(group):
    return [await child.receive() for child in group]


def _play(role, pipe, location, arguments):
    try:
        pipe.send(trio.run(role, Line(pipe), SharedStorage(location), *arguments))
    except Exception:
        pipe.send(ChildProcessError(traceback.format_exc()))

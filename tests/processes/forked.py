"""Child processes that are forked from one clean process, which has done the slow imports."""

import contextlib
import multiprocessing
import os
import runpy
import sys

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["statesman_actors", "sqlite_utils", "psycopg", "pydantic.main", "pytest"]
)


class Process:
    """As much of `subprocess.Popen`, with text pipes, as the tests need."""

    def __init__(self, process, stdin, stdout):
        self._process, self.stdin, self.stdout = process, stdin, stdout

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self._process.exitcode


@contextlib.contextmanager
def forked(module, *arguments):
    """Like `python -m module arguments`. The process is killed on the way out."""
    (their_in, my_in), (my_out, their_out) = CONTEXT.Pipe(False), CONTEXT.Pipe(False)
    process = CONTEXT.Process(target=_run, args=(module, arguments, their_in, their_out))
    with their_in, their_out:
        process.start()
    with _as_text(my_in, "w") as stdin, _as_text(my_out, "r") as stdout:
        try:
            yield Process(process, stdin, stdout)
        finally:
            process.kill()
            process.join()


def _as_text(end, mode):
    with end:
        return open(os.dup(end.fileno()), mode, buffering=1, encoding="utf-8")


def _run(module, arguments, stdin, stdout):
    sys.stdin, sys.stdout = _as_text(stdin, "r"), _as_text(stdout, "w")
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)

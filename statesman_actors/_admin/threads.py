"""Blocking work on a thread that ends with it. One from Trio's cache would idle for ten seconds."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

T = TypeVar("T")

_stop = contextvars.ContextVar[threading.Event]("statesman_actors stop")


class _Stopped(Exception):
    pass


def check_cancelled() -> None:
    """For the work to call between its steps."""
    if _stop.get().is_set():
        raise _Stopped


async def in_thread(work: Callable[..., T], *args: Any, abandon: bool = False) -> T:
    """A cancelled caller waits for the work to stop, unless that may block for ever: `abandon`."""
    await trio.lowlevel.checkpoint_if_cancelled()
    token, done, stop = trio.lowlevel.current_trio_token(), trio.Event(), threading.Event()
    outcome: Future[T] = Future()

    def run() -> None:
        _stop.set(stop)
        try:
            outcome.set_result(work(*args))
        except BaseException as error:
            outcome.set_exception(error)
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    context, name = contextvars.copy_context(), "statesman-actors job"
    (thread := threading.Thread(target=context.run, args=(run,), name=name, daemon=True)).start()
    try:
        await done.wait()
    finally:
        stop.set()
        if done.is_set() or not abandon:
            with trio.CancelScope(shield=True):
                await done.wait()
            thread.join()
    return outcome.result()

import contextlib
import threading
from unittest import mock

from trio._core import _run, _thread_cache


def own_threads():
    """All but the idle ones in Trio's cache, which outlive an earlier test and end at any time."""
    return {thread for thread in threading.enumerate() if not thread.name.startswith("Trio thread")}


@contextlib.contextmanager
def leaving_no_thread():
    """Except the one in which Trio's guest mode waits for I/O: Trio has no way to end that.

    An idle thread of Trio's cache may be there already, so any other use of the cache fails too.
    """

    def start_thread_soon(self, function, deliver, name=None):
        def wait():
            waiters.add(threading.current_thread())
            return function()

        if function.__globals__ is vars(_run):
            return start(self, wait, deliver, name)
        others.append(name or function)
        return start(self, function, deliver, name)

    before, waiters, others = set(threading.enumerate()), set(), []
    start = _thread_cache.ThreadCache.start_thread_soon
    with mock.patch.object(_thread_cache.ThreadCache, "start_thread_soon", start_thread_soon):
        try:
            yield
        finally:
            left = set(threading.enumerate()) - before
            assert not others and left <= waiters and len(left) <= 1, (others, left)

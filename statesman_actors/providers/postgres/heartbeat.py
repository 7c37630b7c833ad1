"""Signs of life during a long transaction, which tell a working client from a paused one."""

import threading
from collections.abc import Callable

from . import limits


class Heartbeat:
    """Calls `beat` on a thread of its own, which ends as soon as a beat finds nothing to do.

    A beat runs under `lock`, and `start` must be called under it.
    """

    def __init__(self, beat: Callable[[], bool]) -> None:
        self.lock = threading.Lock()
        self._beat = beat
        self._beating = False
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if not self._beating:
            self._join()
            self._beating = True
            name = "statesman-actors heartbeat"
            self._thread = threading.Thread(target=self._run, name=name, daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._join()

    def _join(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(limits.PAUSED_HOLDER / 5):
            with self.lock:
                self._beating = self._beat()
                if not self._beating:
                    return

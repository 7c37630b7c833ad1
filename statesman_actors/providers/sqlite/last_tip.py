"""The tip that a thread read last, which the event loop may use until anyone commits.

The loop must not ask SQLite. Whatever the busy timeout, SQLite retries a read for ten seconds
if another process was stopped at the wrong moment.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..._model.errors import ProviderError
from ..._model.records import Tip
from .files import Files


class LastTip:
    def __init__(self) -> None:
        self._seen: tuple[Files, bytes, Tip] | None = None

    def get(self) -> Tip | None:
        if (seen := self._seen) is None:
            return None
        files, version, tip = seen
        return tip if files.version() == version else None

    def at(self, version: bytes | None) -> Tip | None:
        seen = self._seen
        return seen[2] if seen is not None and seen[1] == version else None

    def refresh(self, files: Files, version: bytes | None, read: Callable[[], Tip]) -> None:
        """`read` must see a snapshot that was taken after `version`."""
        seen = self._seen
        if version is not None and (seen is None or seen[1] != version):
            with contextlib.suppress(ProviderError):  # whoever needs the tip will hear of it
                tip = read()
                if self._seen is seen or files.version() == version:
                    self._seen = files, version, tip

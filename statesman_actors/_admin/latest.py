"""What a walk through the log has seen of each partition, in bounded memory."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any

import msgspec

from .._model.errors import ProviderError
from .._model.records import Address

IN_MEMORY = 30_000
"""Beyond so many partitions, they move to a temporary file."""

Last = tuple[int, int, bool, int | None]
"""A record's revision, the offset after its value, whether it is erased, and its pending timer."""

_TABLE = "CREATE TABLE latest (key TEXT PRIMARY KEY, last TEXT) WITHOUT ROWID"
_SAVE = "INSERT OR REPLACE INTO latest SELECT key, value FROM json_each(?)"
_LOAD = (
    "SELECT json_group_object(l.key, json(l.last)) FROM json_each(?) i "
    "CROSS JOIN latest l ON l.key = i.value"
)
_decode = msgspec.json.Decoder(dict[str, Last]).decode


def _key(address: Address) -> str:
    return "\t".join(address)  # only the last part can hold a tab


class Latest:
    def __init__(self) -> None:
        self._recent: dict[Address, Last] = {}
        self._file: sqlite3.Connection | None = None

    def covering(self, addresses: Iterable[Address]) -> dict[Address, Last]:
        """A table with all that is known of these addresses. Update it before the next call."""
        if len(self._recent) >= IN_MEMORY:
            self._run(_SAVE, {_key(address): last for address, last in self._recent.items()})
            self._recent = {}
        if self._file is not None:
            wanted = {_key(a): a for a in addresses if a not in self._recent}
            found = _decode(self._run(_LOAD, list(wanted))[0])
            self._recent.update((wanted[key], last) for key, last in found.items())
        return self._recent

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _run(self, sql: str, rows: object) -> Any:
        try:
            if self._file is None:
                self._file = sqlite3.connect("")  # a private file, which is gone once closed
                self._file.execute(_TABLE)
            return self._file.execute(sql, (msgspec.json.encode(rows).decode(),)).fetchone()
        except sqlite3.Error as error:
            raise ProviderError(f"A temporary file failed: {error}. Check TMPDIR.") from error

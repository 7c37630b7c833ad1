"""A batch of rows as the JSON parameter that a query reads as its table `input`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..protocol import Pairs

_ROWS = 4096  # per statement, which bounds the size of its JSON
_INPUT_BYTES = 64 * 1024 * 1024  # per statement, unless one row is larger


def as_input(rows: Sequence[Any]) -> Iterator[str]:
    """One parameter for each statement that the rows need. No rows need none."""
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        text = msgspec.json.encode(part)
        if len(text) <= _INPUT_BYTES or len(part) == 1:
            yield text.decode()
        else:
            del text
            yield from as_input(part[: len(part) // 2])
            yield from as_input(part[len(part) // 2 :])


def flat(pairs: Pairs) -> list[tuple[str, str, str, int]]:
    return [(*address, number) for address, number in pairs]

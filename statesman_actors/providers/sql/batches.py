"""A batch of rows as the parameters that a query reads as its table `input`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from ..._model.records import Record
from ..protocol import Pairs
from .connection import Dialect

_ROWS = 4096  # per statement, which bounds the size of its JSON
_INPUT_LENGTH = 16 * 1024 * 1024  # characters per statement, unless one row is larger


def as_input(dialect: type[Dialect], rows: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """The parameters of each statement that the rows need. No rows need none."""
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        parameters = dialect.input_parameters(part)
        if len(parameters[0]) <= _INPUT_LENGTH or len(part) == 1:
            yield parameters
        else:
            del parameters
            yield from as_input(dialect, part[: len(part) // 2])
            yield from as_input(dialect, part[len(part) // 2 :])


def as_json(rows: object) -> str:
    return msgspec.json.encode(rows).decode()


def flat(pairs: Pairs) -> list[tuple[str, str, str, int]]:
    return [(*address, number) for address, number in pairs]


def head_rows(records: Sequence[Record]) -> list[tuple[Any, ...]]:
    """The last record of each partition, as `queries.HEAD`."""
    heads = {record.address: record for record in records}
    return [(*address, head.revision, head.pending_due) for address, head in heads.items()]


def record_rows(records: Sequence[Record]) -> list[tuple[Any, ...]]:
    """As `queries.RECORD`."""
    return [record.address + astuple(record)[1:] for record in records]

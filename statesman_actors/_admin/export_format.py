"""The lines of an export: a header, records by position, cells by key, and a trailer.

Each line is a JSON object that ends in `check`: the CRC-32 of all lines so far, each taken up to
that field. So the first line whose check fails is where the file was changed.
"""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Annotated
from zlib import crc32

import msgspec
from msgspec import Meta
from msgspec.structs import astuple

from .._model.checks import MAX_NUMBER
from .._model.errors import ProviderError
from .._model.inert import inert
from .._model.records import OPERATIONS, Operation, Record
from .._model.times import Moment
from .._model.values import MAX_VALUE_BYTES
from ..providers.sql.connection import NAMESPACE_SPAN

FORMAT, VERSION = "statesman-actors export", 2
"""Version 1 has no field that version 2 lacks, so one reader serves both."""

MAX_LINE = 13 * MAX_VALUE_BYTES
"""A receipt holds two values, and escaping can make each six times as long."""

_MAX_HEADER = 4096
_SEAL = b',"check":"%08x"}'
_SEAL_LENGTH = len(_SEAL % 0)
_OPERATION_NAMES = dict(enumerate(OPERATIONS))
_OPERATION_CODES = {name: code for code, name in _OPERATION_NAMES.items()}

_Number = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
_Time = Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
_Position = Annotated[int, Meta(ge=0, lt=NAMESPACE_SPAN)]


class _Line(
    msgspec.Struct, tag_field="kind", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    pass


class Header(_Line, tag="header", forbid_unknown_fields=False):
    format: str
    version: int
    namespace: str | None = None


class RecordLine(_Line, tag="record"):
    position: _Position
    root: str
    path: str
    partition: str
    revision: Annotated[int, Meta(ge=1, le=MAX_NUMBER)]
    operation: Operation
    time: Moment
    commit_id: _Number
    rest: _Position = 0
    offset: _Number = 0
    size: _Number = 0
    version: _Number = 1
    flags: _Number = 0
    skew: _Number = 0
    fresh_until: _Time | None = None
    due: _Time | None = None
    fired: str | None = None
    value_at: _Time | None = None
    error: str | None = None
    metadata: str | None = None
    value: str | None = None
    check: str = ""

    @classmethod
    def of(cls, r: Record) -> RecordLine:
        operation = _OPERATION_NAMES.get(r.operation)
        if operation is None:
            raise ProviderError(f"The record at position {r.position} is damaged. Run verify.")
        root, path, partition = r.address
        return cls(
            r.position, root, path, partition, r.revision, operation, r.time, r.commit_id, r.rest,
            r.offset, r.size, r.version, r.flags, r.skew, r.fresh_until, r.due, r.fired, r.value_at,
            r.error, r.metadata, r.value
        )  # fmt: skip

    def record(self) -> Record:
        return Record(
            (self.root, self.path, self.partition), self.revision, _OPERATION_CODES[self.operation],
            self.time, self.offset, self.size, self.value, self.version, self.fresh_until, self.due,
            self.flags, self.error, self.metadata, self.position, self.rest, self.commit_id,
            self.skew, self.fired, self.value_at
        )  # fmt: skip


class CellLine(_Line, tag="cell"):
    key: str
    value: str
    expires: _Time | None = None
    check: str = ""


class Trailer(_Line, tag="end"):
    """How many lines of each kind there are, and the fields of the namespace's `Tip`."""

    records: _Number
    cells: _Number
    position: _Position
    time: Moment
    session: _Number
    since: _Position
    token: _Number
    claimed: _Number
    check: str = ""


Body = RecordLine | CellLine | Trailer

_encode = msgspec.json.Encoder().encode
_decode_body = msgspec.json.Decoder(Body).decode


class LineWriter:
    def __init__(self) -> None:
        self._check = 0

    def line(self, content: Header | Body) -> bytes:
        data = _encode(content)[:-1]
        if not data.isascii():
            data = inert(data.decode()).encode()
        self._check = check = crc32(data, self._check)
        return b"".join((data, _SEAL % check, b"\n"))


class LineReader:
    """Reads the header at once. A bad file is a `ValueError` that names the line."""

    def __init__(self, file: IO[bytes]) -> None:
        self._readline = file.readline
        self._check = self._number = 0
        self.size = 0
        """Bytes read so far."""
        self.line_size = 0
        """Bytes of the line that was read last."""
        self.header = self._header()

    def __iter__(self) -> Iterator[Body]:
        """Every line after the header. The trailer comes only if the file is whole."""
        position = records = cells = 0
        key = ""
        while data := self._next(MAX_LINE):
            line = self._body(data)
            if isinstance(line, RecordLine):
                if cells or line.position <= position:
                    raise self._refusal("has a record that is out of order")
                position, records = line.position, records + 1
            elif isinstance(line, CellLine):
                if line.key <= key:
                    raise self._refusal("has a cell that is out of order")
                key, cells = line.key, cells + 1
            elif (line.records, line.cells) != (records, cells) or line.position < position:
                raise self._refusal("is a trailer that does not fit the lines before it")
            else:
                number = self._number
                if self._next(MAX_LINE):
                    raise self._refusal("comes after the trailer")
                self._number = number
                yield line
                return
            yield line
        raise self._refusal("is missing: the file is cut off before its trailer")

    def refusal_at(self, place: int | str | None, why: str) -> ValueError:
        """Read on to the record with a position, the cell with a key, or else the trailer."""
        for line in self:
            if isinstance(line, RecordLine) and line.position == place:
                break
            if isinstance(line, CellLine) and line.key == place:
                break
        advice = "Use an unchanged export of a ledger that passes verify."
        return self._refusal(f"breaks the ledger's rules ({why})", advice)

    def _next(self, limit: int) -> bytes:
        """The next line that is not blank; nothing at the end of the file."""
        while True:
            self._number += 1
            data = self._readline(limit + 1)
            self.line_size = len(data)
            self.size += len(data)
            if len(data) > limit:
                raise self._refusal(f"is longer than the {limit:,} bytes that it can have")
            if self._number == 1:
                data = data.removeprefix(BOM_UTF8)
            if not data.isspace():
                return data.strip()

    def _header(self) -> Header:
        data = self._next(_MAX_HEADER)
        if not data:
            raise self._refusal("is missing: the file is empty")
        try:
            header = msgspec.json.decode(data, type=Header)
        except (ValueError, RecursionError):
            header = None
        if header is None or header.format != FORMAT:
            raise self._refusal(f"is not the header of a {FORMAT} in UTF-8")
        if not 1 <= header.version <= VERSION:
            advice = "Use the release of statesman-actors that wrote it."
            raise self._refusal(f"says format {header.version}, not 1 to {VERSION}", advice)
        self._unseal(data)
        return header

    def _body(self, data: bytes) -> Body:
        self._unseal(data)
        try:
            line: Body = _decode_body(data)
        except (ValueError, RecursionError) as error:
            raise self._refusal(f"is malformed ({error})") from None
        if b"\\u0000" in data and any("\0" in f for f in astuple(line) if isinstance(f, str)):
            raise self._refusal("holds a NUL, which storage cannot")
        return line

    def _unseal(self, data: bytes) -> None:
        self._check = check = crc32(data[:-_SEAL_LENGTH], self._check)
        if not data.endswith(_SEAL % check):
            raise self._refusal(
                "fails its checksum: it is altered or cut off, or a line before it is missing"
            )

    def _refusal(self, why: str, advice: str = "Use an unchanged copy.") -> ValueError:
        return ValueError(
            f"The export is refused: line {self._number} {why}. Nothing was restored. {advice}"
        )

"""Export and restore: one namespace to JSON Lines and back, a page at a time."""

from __future__ import annotations

import contextlib
import errno
import io
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import attrs
import trio

from .._ledger import pins
from .._ledger.draft import Draft
from .._ledger.ledger import Ledger
from .._model import keys
from .._model.errors import ProviderError
from .._model.records import Cell, Record, Tip
from ..providers.paging import pages
from ..providers.protocol import Provider, Reader
from .export_format import (
    FORMAT,
    VERSION,
    Body,
    CellLine,
    Header,
    LineReader,
    LineWriter,
    RecordLine,
    Trailer,
)
from .indexes import drop_wrong_entries
from .invariants import Audit, Problem, about_cell
from .survey import PAGE, Check, cancellable, cell_pages, record_pages, visit_for_long_read
from .threads import check_cancelled, in_thread

File = str | os.PathLike[str] | IO[bytes] | io.BufferedIOBase
Progress = Callable[[float], object]

_log = logging.getLogger("statesman_actors")

_LEASES = keys.key(keys.LEASE, "")


@attrs.frozen
class Backup:
    """What an export holds. `namespace` is where it was taken, if that provider names one."""

    namespace: str | None
    position: int
    records: int
    cells: int


def _no_progress(share: float) -> None:
    pass


async def export(provider: Provider, file: File, *, progress: Progress = _no_progress) -> Backup:
    """Write one snapshot of the provider's namespace to a path or a binary file.

    Writers may run meanwhile. A path is replaced only by a whole export, which only its owner can
    read. `progress` gets the share that is done, from 0 to 1, possibly on another thread.
    """
    async with visit_for_long_read(provider) as ledger, _destination(file) as output:
        return await cancellable(ledger.read, _Export(provider, output, progress).run)


async def restore(provider: Provider, file: File, *, progress: Progress = _no_progress) -> Backup:
    """Fill the provider's empty namespace from an export, in one commit.

    The whole file is read before storage is opened. A file that is cut off or altered, or a
    namespace that is not empty, is a `ValueError`. If this raises `Cancelled`, nothing was stored.
    """
    return await restore_into(lambda _: provider, file, progress)


async def restore_into(
    choose: Callable[[str | None], Provider], file: File, progress: Progress
) -> Backup:
    """`restore`, to a provider that is chosen by the name of the exported namespace."""
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(_source(file))
        if not source.seekable():  # it has to be read twice
            pipe, source = source, stack.enter_context(tempfile.TemporaryFile())
            await in_thread(_copy, pipe, source, abandon=True)
        start = source.tell()
        backup, size = await in_thread(_check_file, source)
        provider = choose(backup.namespace)

        def fill(draft: Draft, check: Check) -> list[tuple[str, str]]:
            if draft.tip.position or draft.tx.scan("", None, 1):
                raise ValueError(
                    f"{provider!r} is not empty. Restore into a new database or namespace."
                )
            source.seek(start)
            reader = LineReader(source)
            for page in _pages(reader):
                for problem in _store(draft, page):
                    source.seek(start)
                    raise LineReader(source).refusal_at(*problem)
                progress(reader.size / size)
                check()
            return drop_wrong_entries(draft.tx, check)

        async with Ledger.visit(provider) as ledger:
            unlisted = await cancellable(ledger.write, fill)
    for root, path in unlisted:
        _log.warning(
            "The export's index and timer entries of %r do not fit its values, and were left out. "
            "The application makes them again when it opens.",
            f"{root}:{path}",
        )
    return backup


class _Export:
    def __init__(self, provider: Provider, output: IO[bytes], progress: Progress) -> None:
        self._provider, self._output, self._progress = provider, output, progress
        self._lines = LineWriter()
        self._begun = False

    def run(self, tx: Reader, check: Check) -> Backup:
        if self._begun:  # a read that is tried again sees another snapshot
            raise ProviderError(f"{self._provider!r} broke off the export. Start it again.")
        tip, records, cells = tx.tip(), 0, 0
        namespace: str | None = getattr(self._provider, "namespace", None)
        self._begun = True
        self._write([Header(FORMAT, VERSION, namespace)])
        for page in record_pages(tx, check):
            self._write(map(RecordLine.of, page))
            records += len(page)
            self._progress(page[-1].position / max(tip.position, page[-1].position))
        for found in cell_pages(tx, check):
            self._write(CellLine(key, value or "", expires) for key, value, expires in found)
            cells += len(found)
        self._write([Trailer(records, cells, *tip._replace(claimed=min(tip.claimed, 1)))])
        self._output.flush()
        self._progress(1.0)
        return Backup(namespace, tip.position, records, cells)

    def _write(self, lines: Iterable[Header | Body]) -> None:
        self._output.write(b"".join(map(self._lines.line, lines)))


def _binary(file: object, method: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"expected a path or a file in binary mode, not {type(file).__name__}")
    return file  # type: ignore[return-value]


def _source(file: File) -> contextlib.AbstractContextManager[IO[bytes]]:
    if isinstance(file, str | os.PathLike):
        return open(file, "rb")
    return contextlib.nullcontext(_binary(file, "readline"))


@contextlib.asynccontextmanager
async def _destination(file: File) -> AsyncIterator[IO[bytes]]:
    if not isinstance(file, str | os.PathLike):
        yield _binary(file, "write")
        return
    path = Path(file).resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Name one, or pass an open file.")
    descriptor, partial_path = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as output:
            yield output
            await in_thread(os.fsync, descriptor)
        os.replace(partial_path, path)
    except BaseException:
        os.unlink(partial_path)
        raise
    with trio.CancelScope(shield=True):  # the path has been replaced, so it is too late to cancel
        await in_thread(_sync_folder, path.parent)


def _sync_folder(folder: Path) -> None:
    """Make a rename in the folder survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and one may be writable but not readable
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _copy(pipe: IO[bytes], spool: IO[bytes]) -> None:
    for chunk in iter(partial(pipe.read, 1024 * 1024), b""):
        check_cancelled()
        spool.write(chunk)
    spool.seek(0)


def _check_file(source: IO[bytes]) -> tuple[Backup, int]:
    """Read it all and store nothing. Returns what it holds, and its size in bytes."""
    start = source.tell()
    reader = LineReader(source)
    with contextlib.closing(Audit()) as audit:
        for page in _pages(reader):
            check_cancelled()
            for problem in _problems(audit, page):
                source.seek(start)
                raise LineReader(source).refusal_at(*problem)
            end = page[-1]
    assert isinstance(end, Trailer)
    return Backup(reader.header.namespace, end.position, end.records, end.cells), reader.size


def _problems(audit: Audit, page: list[Body]) -> Iterator[Problem]:
    records, cells = _records_and_cells(page)
    yield from audit.records(records)
    yield from audit.cells(cells)
    if isinstance(end := page[-1], Trailer):
        yield from audit.end(Tip(end.position, end.time, token=end.token, claimed=end.claimed))


def _records_and_cells(page: list[Body]) -> tuple[list[Record], list[Cell]]:
    records = [line.record() for line in page if isinstance(line, RecordLine)]
    cells = [Cell(line.key, line.value, line.expires) for line in page if type(line) is CellLine]
    return records, cells


def _pages(reader: LineReader) -> Iterator[list[Body]]:
    return pages(reader, PAGE, lambda _: reader.line_size)


def _store(draft: Draft, page: list[Body]) -> list[Problem]:
    """Store a page, except claims and leases, which belong to the old storage's processes.

    Returns the problems that only storage can show. Pins sort before receipts, so they are there.
    """
    records, cells = _records_and_cells(page)
    if records:
        draft.tx.append(records)
    draft.tx.put([cell for cell in cells if not cell.key.startswith(_LEASES)])
    if isinstance(end := page[-1], Trailer):
        draft.adopt(end.position, end.time, end.session, end.token)
    # A copy that is missing cannot be had again, and is no reason to refuse all the rest.
    missing = pins.missing(draft.tx, cells, draft.now, copies=False)
    return [about_cell(key, text) for key, text in missing]

"""Everything that is printed passes through here, where stored text is made inert."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

import msgspec
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from .._model.inert import inert

_UNLIMITED = 100_000  # columns, so that a pipe gets each row on one line


def check_streams() -> None:
    """Refuse to run if standard output is closed. A closed standard error does no harm."""
    # Fill closed standard descriptors, or a file opened later would get one and be printed into.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    if sys.stdout is None:
        raise ValueError(
            f"Standard output is closed, so nothing was done. To discard it, use > {os.devnull}."
        )


def discard(stream: TextIO) -> None:
    """Python flushes a stream as it exits. One that has failed would fail again, and loudly."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def lines(*texts: str) -> None:
    _write("".join(f"{inert(text)}\n" for text in texts))


def note(text: str) -> None:
    """A remark that is no part of the result. It is dropped if nobody can get it."""
    if sys.stderr is not None:
        try:
            print(inert(text), file=sys.stderr, flush=True)
        except OSError:
            discard(sys.stderr)


def prompt(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().decode(errors="replace")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def compact(document: object) -> str:
    return msgspec.json.encode(document).decode()


def indented(document: object) -> list[str]:
    return msgspec.json.format(compact(document), indent=2).split("\n")


def json(document: object) -> None:
    lines(*indented(document))


class Array:
    """A JSON array that is printed an item at a time."""

    def __init__(self) -> None:
        self._empty = True

    def add(self, item: object) -> None:
        lead, self._empty = "[" if self._empty else ",", False
        _write(lead + "".join(f"\n  {inert(line)}" for line in indented(item)))

    def close(self) -> None:
        _write("[]\n" if self._empty else "\n]\n")


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Names and values in two columns. A value that is `None` is left out."""
    shown = [(name, value) for name, value in pairs if value is not None]
    width = max(len(name) for name, _ in shown)
    lines(*(f"{name:<{width}}  {value}" for name, value in shown))


def table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    grid = Table(box=None, pad_edge=False)
    for column in columns:
        grid.add_column(column.upper(), overflow="fold")
    for row in rows:  # rich reads markup in a str, but not in a Text
        grid.add_row(*(Text(inert("-" if cell is None else str(cell))) for cell in row))
    terminal, page = sys.stdout.isatty(), io.StringIO()
    width = shutil.get_terminal_size().columns if terminal else _UNLIMITED
    Console(file=page, width=width, force_terminal=terminal).print(grid)
    _write("".join(f"{line.rstrip(' ')}\n" for line in page.getvalue().splitlines()))


@contextlib.contextmanager
def progress(title: str, *, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. Call what this yields with the share done."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda share: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()

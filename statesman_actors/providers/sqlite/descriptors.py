"""Finds the descriptors that SQLite has open, so that nobody need open a second one.

Closing any descriptor of a file drops all of the process's POSIX locks on it, those of the
application's own connections too. So these are only borrowed, and never closed.
"""

from __future__ import annotations

import contextlib
import os

Identity = tuple[int, int]
"""A file's device and inode."""


def identity(file: str | int) -> Identity | None:
    """Which file a path or a descriptor leads to, if any."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def by_file() -> dict[Identity | None, list[int]]:
    """This process's descriptors, or nothing where the system does not list them."""
    found: dict[Identity | None, list[int]] = {}
    with contextlib.suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # closed since it was listed
                found.setdefault(identity(descriptor), []).append(descriptor)
    return found


def path_of(file: Identity | None) -> str | None:
    """Where an open file is now. Only Linux tells."""
    for descriptor in by_file().get(file, ()):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/dev/fd/{descriptor}")
            if identity(path) == file:
                return path
    return None

"""Release 0.1.0, taken from the repository's history, and storage in its format."""

import contextlib
import io
import os
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.overheads import precompile
from tests.pages import REPOSITORY

COMMIT = "1ddd2fa"
FIXTURE = Path(__file__).with_name("format_1")

_RESTORER = """
import contextlib, sys
from statesman_actors._cli import main

for location in sys.stdin:
    with contextlib.redirect_stdout(sys.stderr):
        status = main(["restore", location.strip(), sys.argv[1]])
    print(status, flush=True)
"""


class Release:
    """Runs Python with the package in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self._options = {"env": os.environ | {"PYTHONPATH": str(folder)}, "text": True}
        self._running, self._restorer = contextlib.ExitStack(), None

    def run(self, *arguments, cwd=None):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=cwd or self.folder, **self._options)

    @contextlib.contextmanager
    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, cwd=self.folder, **pipes, **self._options) as process:
            try:
                yield process
            finally:
                process.kill()

    def restore_fixture(self, location):
        """One process does this for every test."""
        if self._restorer is None:
            start = self.start("-c", _RESTORER, FIXTURE / "export.jsonl")
            self._restorer = self._running.enter_context(start)
        print(location, file=self._restorer.stdin)
        assert self._restorer.stdout.readline() == "0\n"

    def close(self):
        self._running.close()


@pytest.fixture(scope="session")
def old_release(tmp_path_factory):
    try:
        command = ["git", "archive", "--format=zip", COMMIT]
        archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"Release 0.1.0 is commit {COMMIT}. Use a git clone with the whole history.")
    folder = tmp_path_factory.mktemp("old_release")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    precompile(folder / "statesman_actors")
    with contextlib.closing(Release(folder)) as release:
        yield release


def load_dump(path, fixture=FIXTURE):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript((fixture / "ledger.sql").read_text(encoding="utf-8"))
    return path


@pytest.fixture
def format_1(shared, request):
    """The released ledger in tables of format 1."""
    if shared.kind == "sqlite":
        load_dump(shared.location)
    else:
        request.getfixturevalue("old_release").restore_fixture(shared.location)
    return shared

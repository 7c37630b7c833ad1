"""What the manual of release 0.1.0 shows still runs on this package, and prints what it said.

A program that is unchanged since then is left to the tests of today's manual and examples.
"""

# ruff: noqa: F811 (the fixture is imported)

import runpy
import shlex
import sys

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger.old_release import old_release  # noqa: F401
from tests.ledger.shop import stock
from tests.pages import PAGES, REPOSITORY, commands, programs


@pytest.fixture(autouse=True)
def this_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.chdir(tmp_path)


def test_its_programs(old_release, tmp_path):
    pages = [old_release.folder / "README.md", *sorted(old_release.folder.glob("docs/*.md"))]
    released = [program for page in pages for program in programs(page)]
    assert len(released) == 23
    kept = {(program.source, program.output) for page in PAGES for program in programs(page)}
    for program in released:
        if (program.source, program.output) not in kept:
            (folder := tmp_path / program.name).mkdir()
            output = program.run(sys.executable, folder)
            assert program.output in (None, output), program.name


def test_its_examples(old_release, tmp_path, monkeypatch):
    """That release's own tests say what they print."""
    monkeypatch.setattr("tests.pages.REPOSITORY", old_release.folder)
    found = runpy.run_path(old_release.folder / "tests" / "examples" / "test_scripts.py")
    bank, tickets = (found[name] for name in found if name.startswith("test_"))
    tickets(tmp_path)
    then, now = (top / "examples" / "bank.py" for top in (old_release.folder, REPOSITORY))
    if then.read_bytes() != now.read_bytes():
        bank(tmp_path)


def test_its_commands(old_release, tmp_path, capfd):
    trio.run(stock, sa.SQLiteProvider("shop.db"))
    examples = commands(old_release.folder / "docs" / "command-line.md")
    assert len(examples) == 11
    for line, shown in examples:
        command, _, file = line.partition(" > ")
        assert main(shlex.split(command)[1:]) == 0, line
        printed = capfd.readouterr().out
        if file:
            (tmp_path / file).write_text(printed, encoding="utf-8")
        else:
            assert shown.fullmatch(printed), f"{line}\n{printed}"

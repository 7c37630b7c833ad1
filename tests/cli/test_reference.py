"""The examples of the command reference run, in a shell, and print what it shows."""

import os
import subprocess
import sys
from pathlib import Path

import trio

import statesman_actors as sa
from tests.ledger.shop import stock
from tests.pages import commands

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"


def test_the_examples_print_what_the_page_shows(tmp_path):
    trio.run(stock, sa.SQLiteProvider(tmp_path / "shop.db"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    examples = commands(PAGE)
    assert len(examples) >= 11
    for line, shown in examples:
        printed = subprocess.check_output(line, shell=True, cwd=tmp_path, env=env, text=True)
        assert shown.fullmatch(printed), f"{line}\n{printed}"

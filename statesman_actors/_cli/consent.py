"""Asking before data is destroyed."""

import sys

import click

from . import output

yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


def ask(yes: bool, *consequence: str) -> None:
    """Say what will happen, and return only if that is wanted. It blocks, with no lock held."""
    output.lines(*consequence)
    if yes:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise ValueError("There is no terminal to ask on, so nothing was changed. Add --yes.")
    if not sys.stdout.isatty():  # the answer must not be given blind
        for line in consequence:
            output.note(line)
    if output.prompt("Go on? [y/N] ").strip().lower() not in ("y", "yes"):
        raise ValueError("Nothing was changed.")

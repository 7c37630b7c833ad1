"""The `statesman-actors` command. It works from what is stored, and imports no application."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence

import click
import msgspec

from .._model.errors import StatesmanError
from . import finding, output, reading, serving, upkeep, values, work
from .store import without_passwords

_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


_GROUPS = reading, finding, values, work, upkeep, serving


@click.group(commands=[each for group in _GROUPS for each in group.COMMANDS], no_args_is_help=False)
@click.version_option(package_name="statesman-actors")
def cli() -> None:
    """Look at, back up and repair a ledger. STORE is a SQLite path or a PostgreSQL URL."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. An error is one line on standard error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        output.check_streams()
        with cli.make_context("statesman-actors", list(arguments)) as context:
            cli.invoke(context)
        return 0
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        output.discard(sys.stdout)
        return _CLOSED_PIPE
    except click.UsageError as error:
        message, status = f"{error.format_message()} See --help.", 2
    except (msgspec.DecodeError, RecursionError) as error:
        message, status = f"A stored row cannot be read ({error}). Run `verify`.", 1
    except OSError as error:
        message, status = ": ".join(str(p) for p in (error.filename, error.strerror) if p), 1
        if error.filename is None:
            output.discard(sys.stdout)
    except (StatesmanError, ValueError, ImportError) as error:
        message, status = str(error), 1
    output.note(f"Error: {without_passwords(message, arguments)}")
    return status

"""Logging failures: one traceback for each kind, then a count now and then."""

import logging
import traceback

import attrs
import trio

from .._model.inert import inert
from .._model.snapshots import HIDDEN, fault_message

logger = logging.getLogger("statesman_actors")

_COUNT_EVERY = 60
_OVER_AFTER = 600  # seconds without a failure, after which the next gets a traceback again


def _escape_traceback(record: logging.LogRecord) -> bool:
    """An exception's text may come from outside, so no line of it can pass for a log entry."""
    if record.exc_info and record.exc_info[1] is not None:
        first, *rest = "".join(traceback.format_exception(record.exc_info[1])).rstrip().split("\n")
        record.exc_text = "\n  ".join(map(inert, (first, *rest)))
    return True


logger.addFilter(_escape_traceback)


@attrs.define
class _Run:
    """Failures of one kind, with no long pause between them."""

    logged_at: float
    last_at: float
    last: str = ""
    unlogged: int = 0


class FailureLog:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, type], _Run] = {}

    def add(
        self,
        kind: str,
        what: str,
        error: BaseException,
        *,
        sensitive: bool = False,
        each: bool = False,
    ) -> None:
        """Failures of one `kind` and class share a traceback. With `each`, all get a line."""
        message = HIDDEN if sensitive else repr(fault_message(error))
        line, now = f"{what}: {type(error).__name__}: {message}", trio.current_time()
        run = self._runs.get((kind, type(error)))
        if run is None or now - run.last_at > _OVER_AFTER:
            if run is not None:
                _log_count(run)
            self._runs[kind, type(error)] = _Run(now, now)
            logger.warning("%s", line, exc_info=None if sensitive else error)
            return
        run.last_at = now
        if each:
            logger.warning("%s", line)
            return
        run.last, run.unlogged = line, run.unlogged + 1
        if now - run.logged_at >= _COUNT_EVERY:
            run.logged_at = now
            _log_count(run)

    def flush(self) -> None:
        for run in self._runs.values():
            _log_count(run)


def _log_count(run: _Run) -> None:
    if run.unlogged:
        logger.warning("%s (failures like it since the last report: %d)", run.last, run.unlogged)
        run.unlogged = 0

"""Where a server is and how to log in. Only this module sees the password.

libpq quotes a conninfo that it cannot parse, and psycopg's exceptions hold the connection's
parameters, so none of those exceptions is chained, not even as a hidden context.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo, timeout_from_conninfo
from psycopg.pq import PGconn

from ..._model.errors import ProviderError
from . import limits
from .errors import Unreachable

_SHOWN = ("service", "host", "hostaddr", "port", "dbname", "user")
_SLOW_FAILURE = 1.0  # seconds; a slower failure means that the host, route or DNS timed out
_USE_THE_PRIMARY = (
    "A standby may lack acknowledged commits. Name the primary, or accept such reads by adding "
    "target_session_attrs=any to the conninfo."
)


class Server:
    def __init__(self, conninfo: str) -> None:
        self._parameters = _parse(conninfo)
        self.label = make_conninfo("", **{key: self._parameters.get(key) for key in _SHOWN})

    def __str__(self) -> str:
        return f"PostgreSQL ({self.label})" if self.label else "PostgreSQL"

    def connect(self, **changes: str) -> psycopg.Connection[Any]:
        started = time.monotonic()
        try:
            conninfo = make_conninfo(**self._completed() | changes)
            return psycopg.connect(conninfo, autocommit=True)
        except (psycopg.Error, UnicodeError) as error:  # the latter for an impossible host name
            reason = first_line(str(error))
        kind = Unreachable if time.monotonic() - started >= _SLOW_FAILURE else ProviderError
        cure = _USE_THE_PRIMARY if "hot standby" in reason else "Check the server and the conninfo."
        raise kind(f"Cannot connect to {self}: {reason}. {cure}")

    def connect_timeout(self) -> int:
        """Seconds that each host gets. `connect` reports a value that is not a number."""
        with contextlib.suppress(psycopg.Error, UnicodeError):
            return timeout_from_conninfo(self._completed())
        return limits.CONNECT

    def _completed(self) -> dict[str, Any]:
        """The parameters, with a default for what the user has not set in any of libpq's ways."""
        chosen = _as_libpq_sees(self._parameters)
        defaults: dict[str, Any] = {"fallback_application_name": "statesman-actors"}
        defaults |= {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 3}
        defaults["connect_timeout"] = limits.CONNECT
        defaults = {key: chosen.get(key, value) for key, value in defaults.items()}
        # "any" is libpq's own default. A standby may lack commits that were acknowledged.
        if chosen.get("target_session_attrs") == "any" and "PGTARGETSESSIONATTRS" not in os.environ:
            defaults["target_session_attrs"] = "primary"
        return defaults | self._parameters | {"client_encoding": "UTF8"}


def _as_libpq_sees(parameters: dict[str, Any]) -> dict[str, str]:
    """With what the environment and a service file add.

    Only a connection object tells that. The invalid `sslmode` keeps this one from connecting.
    """
    unusable = PGconn.connect_start(make_conninfo(**parameters | {"sslmode": "none"}).encode())
    try:
        return {o.keyword.decode(): o.val.decode(errors="replace") for o in unusable.info if o.val}
    finally:
        unusable.finish()


def first_line(message: str) -> str:
    return " ".join(message.strip().partition("\n")[0].split()).rstrip(".")


def _parse(conninfo: str) -> dict[str, Any]:
    if not isinstance(conninfo, str):
        raise TypeError(f"conninfo must be a str, not {type(conninfo).__name__}")
    with contextlib.suppress(psycopg.Error, UnicodeError):
        parameters = conninfo_to_dict(conninfo)
        if "\0" not in conninfo and not _spills(parameters, url="://" in conninfo):
            return parameters
    raise ValueError(
        "The conninfo is malformed, and is not shown because it may hold a password. Write "
        "postgresql://user:password@host:port/database, with any @, / or % in the password "
        "percent-encoded, or libpq's key=value pairs."
    )


def _spills(parameters: dict[str, Any], *, url: bool) -> bool:
    """Whether an unescaped @ or / has put part of a password in a field that errors show."""
    if not re.fullmatch(r"[\d, ]*", parameters.get("port", "")):
        return True
    host = parameters.get("host", "")
    return url and ("@" in parameters.get("dbname", "") or ("@" in host and host[0] != "/"))

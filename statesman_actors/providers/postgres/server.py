"""Where a server is and how to log in. Only this module sees the password.

libpq quotes a conninfo that it cannot parse, and psycopg's exceptions hold the connection's
parameters, so none of those exceptions is chained, not even as a hidden context.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ..._model.errors import ProviderError
from . import limits

_SHOWN = ("service", "host", "hostaddr", "port", "dbname", "user")


class Server:
    def __init__(self, conninfo: str) -> None:
        self._parameters = _parse(conninfo)
        self.label = make_conninfo("", **{key: self._parameters.get(key) for key in _SHOWN})

    def __str__(self) -> str:
        return f"PostgreSQL ({self.label})" if self.label else "PostgreSQL"

    def connect(self) -> psycopg.Connection[Any]:
        defaults: dict[str, Any] = {"fallback_application_name": "statesman-actors"}
        defaults |= {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 3}
        defaults["connect_timeout"] = limits.CONNECT
        parameters = defaults | self._parameters | {"client_encoding": "UTF8"}
        try:
            return psycopg.connect(make_conninfo(**parameters), autocommit=True)
        except (psycopg.Error, UnicodeError) as error:  # the latter for an impossible host name
            reason = first_line(str(error))
        raise ProviderError(
            f"Cannot connect to {self}: {reason}. Check the server and the conninfo."
        )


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

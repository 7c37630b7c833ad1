"""The view `statesman_current`, in PostgreSQL's SQL."""

from ..sql.view import current


def _json(text: str) -> str:
    """PostgreSQL takes no JSON apart that has an escaped NUL anywhere, so that is replaced.

    Escaped backslashes are first spelled another way, since one may stand before a plain `u0000`.
    """
    respelled = rf"replace({text}, $$\\$$, $$\u005c$$)"
    return rf"CAST(replace({respelled}, $$\u0000$$, $$\ufffd$$) AS json)"


def _readable(time: str) -> str:
    """A float would lose the microseconds of a distant time."""
    return f"to_timestamp({time} / 1000000) + {time} % 1000000 * interval '1 microsecond'"


def _seconds(dotted: str) -> str:
    return f"CAST(s.value #>> '{{{dotted.replace('.', ',')}}}' AS double precision)"


CURRENT = current(
    states=f"json_array_elements({_json('m.value')} -> 'states') s",
    path="s.value ->> 'path'",
    seconds=_seconds,
    now="(SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint))",
    readable=_readable,
    fault=f"""'{{"type":' || CAST({_json("r.error")} -> 'type' AS text) || '}}'""",
)

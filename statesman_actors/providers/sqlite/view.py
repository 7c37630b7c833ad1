"""The view `statesman_current`, in SQLite's SQL."""

from ..sql.view import current


def _readable(time: str) -> str:
    """SQLite's own time functions stop at milliseconds."""
    seconds = f"strftime('%Y-%m-%dT%H:%M:%S', {time} / 1000000, 'unixepoch')"
    return f"{seconds} || printf('.%06dZ', {time} % 1000000)"


CURRENT = current(
    states="json_each(CASE WHEN json_valid(m.value) THEN m.value END, '$.states') s",
    path="json_extract(s.value, '$.path')",
    seconds=lambda name: f"json_extract(s.value, '$.{name}')",
    now="(SELECT strftime('%s', 'now') * 1000000 + substr(strftime('%f', 'now'), 4) * 1000)",
    readable=_readable,
    fault="json_remove(r.error, '$.message')",
)

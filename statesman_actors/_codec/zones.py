"""Datetimes as text, with the name of their zone: `2030-01-01T09:00:00+01:00[Europe/Berlin]`."""

import re
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

from .hooks import Mismatch
from .nodes import full_name

DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d{1,6})?"
_OFFSET = r"(?:Z|[+-]\d\d:\d\d(?::\d\d(?:\.\d{6})?)?)"
TIME = f"{_CLOCK}{_OFFSET}?"

_PLAIN = re.compile(f"{DATE}T{TIME}", re.ASCII).fullmatch
_ZONED = re.compile(rf"({DATE}T{_CLOCK}{_OFFSET})\[([\w+\-./]+)\]", re.ASCII)


def write_zone(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise Mismatch("a ZoneInfo that was read from a file has no name; use ZoneInfo(name)")
    return zone.key


def read_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (LookupError, OSError):
        raise Mismatch("this machine does not know the time zone; install tzdata") from None


def write_datetime(value: datetime) -> str:
    zone = value.tzinfo
    if zone is None or type(zone) is timezone:
        return value.isoformat()
    if isinstance(zone, ZoneInfo):
        return f"{value.isoformat()}[{write_zone(zone)}]"
    # A pytz datetime keeps its offset in arithmetic, as it will when it is read back.
    if zone.utcoffset(None) is None and not hasattr(zone, "localize"):
        raise Mismatch(
            f"the rules of a {full_name(type(zone))} would be lost; convert the datetime with "
            "astimezone(ZoneInfo(name)) or astimezone(UTC)"
        )
    return value.isoformat()


def read_datetime(text: str) -> datetime:
    if _PLAIN(text):
        return datetime.fromisoformat(text)
    if (found := _ZONED.fullmatch(text)) is None:
        raise ValueError
    fixed, zone = datetime.fromisoformat(found[1]), read_zone(found[2])
    for fold in (0, 1):
        local = fixed.replace(tzinfo=zone, fold=fold)
        if local.utcoffset() == fixed.utcoffset():
            return local
    return fixed.astimezone(zone)  # the zone's rules have changed since, and the instant stands


def zoned_moments(text: str) -> list[tuple[str, str]]:
    """The datetimes with a named zone in some JSON. `==` overlooks their zones and folds."""
    return sorted(_ZONED.findall(text))


def without_zones(text: str) -> str:
    """Some JSON, with its datetimes reduced to their offsets."""
    return _ZONED.sub(r"\1", text)

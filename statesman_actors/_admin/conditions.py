"""A search as an operator types it: `plan=pro`, `seats>=5`, `seats<=9`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import msgspec

from .._codec.fields import AS_IT_IS
from .._model import ranks
from .._model.indexes import Described
from .._model.queries import Between

_CONDITION = re.compile(r"([^<>=!]+)(=|>=|<=)(.*)", re.DOTALL)


def where(conditions: Iterable[str], indexes: Sequence[Described]) -> dict[str, object]:
    by_field: dict[str, dict[str, object]] = {}
    for condition in conditions:
        if (match := _CONDITION.fullmatch(condition)) is None:
            raise ValueError("A condition is FIELD=VALUE, FIELD>=VALUE or FIELD<=VALUE.")
        field, relation, text = match.groups()
        given = by_field.setdefault(field, {})
        if given and (relation in given or "=" in (relation, *given)):
            raise ValueError(f"Give {field} one value, or one lower and one upper end.")
        given[relation] = _value(text, field, indexes)
    return {
        field: given["="] if "=" in given else Between(given.get(">="), given.get("<="))
        for field, given in by_field.items()
    }


def _value(text: str, field: str, indexes: Sequence[Described]) -> object:
    """JSON if the field can hold that, else the text: `12345` may be a postcode or a Decimal."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return text
    if isinstance(value, list | dict):
        return text
    for index in indexes:
        if field in index.fields and not isinstance(value, str):
            place = index.fields.index(field)
            as_text = value is not None and index.forms[place] not in (None, AS_IT_IS)
            return text if as_text or ranks.rank(value)[0] not in index.kinds[place] else value
    return value

"""Whether a function certainly changes nothing, as a check that only compares and raises."""

import builtins
import dis
from collections.abc import Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import EnumType
from types import CodeType, FunctionType

_FUNCTIONS = (
    *(abs, all, any, bool, float, int, isinstance, len, max, min, repr, round, set, sorted, str),
    *(sum, tuple, type, date, datetime, timedelta, Decimal),
)
_ATTRIBUTES = {
    *("name", "tzinfo", "utcoffset", "keys", "values", "items", "get", "count"),
    *("startswith", "endswith", "strip", "lower", "upper", "isdigit", "isalnum", "is_finite"),
}
_WRITING = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_", "IMPORT_", "LOAD_SUPER")


def only_reads(function: object, fields: Collection[str]) -> bool:
    """False when in doubt. `fields` are attributes that it may look at."""
    if not isinstance(function, FunctionType) or function.__closure__:
        return False
    if any(
        map(callable, (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()))
    ):
        return False
    return _only_reads(function.__code__, vars(builtins) | function.__globals__, fields)


def _only_reads(code: CodeType, names: dict[str, object], fields: Collection[str]) -> bool:
    for step in dis.get_instructions(code):
        if step.opname.startswith(_WRITING):
            return False
        if step.opname == "BINARY_OP" and step.argrepr.endswith("="):  # such as a list's `+=`
            return False
        if step.opname == "LOAD_GLOBAL":
            if step.argval not in names or not _is_harmless(names[step.argval]):
                return False
        elif step.opcode in dis.hasname and step.argval not in (*fields, *_ATTRIBUTES):
            return False
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return all(_only_reads(each, names, fields) for each in inner)


def _is_harmless(item: object) -> bool:
    if isinstance(item, type) and issubclass(item, Exception):
        return True
    return isinstance(item, EnumType) or not callable(item) or any(item is f for f in _FUNCTIONS)

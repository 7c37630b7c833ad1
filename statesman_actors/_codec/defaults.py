"""Whether a field's default is the same every time, so that it may stand in for a stored value."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .classes import declared_fields
from .compare import differs
from .hashing import digest
from .hooks import Mismatch
from .nodes import Record

_VARYING_MODULES = {"time", "random", "_random", "secrets"}
_VARYING_NAMES = {
    *("now", "utcnow", "today", "uuid1", "uuid4", "uuid6", "uuid7"),
    *("urandom", "getpid", "gethostname", "__next__"),
}
_DEPTH = 4  # of calls that are followed


def looks_varying(factory: object, depth: int = _DEPTH) -> bool:
    """Whether it refers to a clock or to chance. Two calls of `date.today` would not show that."""
    if isinstance(factory, functools.partial):
        return looks_varying(factory.func, depth)
    if isinstance(factory, ModuleType):
        return factory.__name__ in _VARYING_MODULES
    if not callable(factory):
        return False
    owner = type(getattr(factory, "__self__", None))
    if (
        factory is next
        or getattr(factory, "__name__", None) in _VARYING_NAMES
        or {getattr(factory, "__module__", None), owner.__module__} & _VARYING_MODULES
    ):
        return True
    if isinstance(factory, type):  # a class whose own fields have factories
        from_fields = (field.factory for field in declared_fields(factory))
        return depth > 0 and any(looks_varying(each, depth - 1) for each in from_fields)
    function = factory.__func__ if isinstance(factory, MethodType) else factory
    if not isinstance(function, FunctionType) or depth == 0:
        return False
    names = set(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            used.append(cell.cell_contents)
    functions = (each for each in used if not isinstance(each, type))
    return bool(names & _VARYING_NAMES) or any(looks_varying(f, depth - 1) for f in functions)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _varies(first: object, second: object) -> bool:
    """A digest also takes in the fields that `==` leaves out."""
    try:
        return differs(first, second) is not None or digest(first) != digest(second)
    except TypeError:
        return False


class Defaults:
    """Tries each default of a class the first time that a stored value lacks its field."""

    def __init__(self, record: Record) -> None:
        self._name = record.cls.__name__
        self._factories = {field.name: field.factory for field in declared_fields(record.cls)}
        self._varying: set[str] = set()
        self.unproven = {f.name for f in record.fields if f.has_default or f.parameter is None}

    def prove(self, stored: Iterable[str], make: Callable[[], Any]) -> Any:
        """What `make` returns, if the fields that are not stored come out the same each time."""
        missing, value = sorted(self.unproven.difference(stored)), make()
        again = make()
        for name in missing:
            if not hasattr(value, name):
                continue  # it is assigned later, or reported as missing
            if (
                name in self._varying
                or looks_varying(self._factories[name])
                or _varies(getattr(value, name), getattr(again, name))
            ):
                self._varying.add(name)
                raise Mismatch(
                    f"missing field of {self._name}, whose default differs from call to call; "
                    "raise the state's version, and give the field a value in a migration",
                    f".{name}",
                )
            self.unproven.discard(name)
        return value

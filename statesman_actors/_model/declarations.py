"""The declaration of a state."""

from __future__ import annotations

import builtins
import copy
import inspect
import math
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from . import checks
from .commands import Handlers, Reducer
from .definition import Definition, partition_of
from .earlier import Declarations
from .indexes import Index, field_names
from .policies import SINGLE, Codec, Effect, Freshness, Loaded, Refresh, Retention, Timer, declaring
from .records import Record
from .steps import Context, Step
from .times import FOREVER, Duration, micros, positive_seconds
from .values import MISSING, Values

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_PATH = re.compile(r"[a-z0-9][a-z0-9_.-]*(/[a-z0-9][a-z0-9_.-]*)*")
_MAX_PATH = 200
_TIMER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_ALWAYS_FRESH, _ON_DEMAND, _KEEP_ALL = Freshness(), Refresh(), Retention()


@attrs.frozen(init=False, eq=False, repr=False)
class State(Definition[T]):
    """A kind of state: where it lives, its type, and how it comes to have a value."""

    _values: Values = attrs.field(init=False)

    def __init__(
        self,
        path: str,
        type: TypeForm[T],
        *,
        partitioned: bool = False,
        initial: T = MISSING,  # type: ignore[assignment]
        loader: Callable[[Any], Awaitable[T | Loaded[T]]] | None = None,
        reducers: Mapping[
            builtins.type,
            Callable[[T, Any], T | Step[T]] | Callable[[T, Any, Context], T | Step[T]],
        ] = _NOTHING,
        validate: Callable[[T], object] | None = None,
        freshness: Freshness = _ALWAYS_FRESH,
        refresh: Refresh = _ON_DEMAND,
        codec: Codec[T] | None = None,
        retention: Retention = _KEEP_ALL,
        timer: Timer[T] | Mapping[str, Timer[T]] | None = None,
        version: int = 1,
        migrations: Mapping[int, Callable[[Any], Any]] = _NOTHING,
        skip_unchanged: bool = False,
        sensitive: bool = False,
        effects: Mapping[
            builtins.type, Callable[[Any, Any], Awaitable[object]] | Effect | None
        ] = _NOTHING,
        expire_after: Duration | None = None,
        indexes: Iterable[str | tuple[str, ...]] = (),
    ) -> None:
        with declaring(f"State {path!r}"):
            self.__attrs_init__(
                path,
                type,
                partitioned,
                initial,
                loader,
                _frozen(reducers, "reducers"),
                validate,
                freshness,
                refresh,
                codec,
                retention,
                _frozen(timer, "timer") if isinstance(timer, Mapping) else timer,
                version,
                _frozen(migrations, "migrations"),
                skip_unchanged,
                sensitive,
                _frozen(effects, "effects"),
                _lifetime(expire_after),
                field_names(indexes),
            )
            for check in (_check_kinds, _check_source, _check_functions, _check_versions):
                check(self)
            resolved = {cls: Reducer.of(function, 2) for cls, function in self.reducers.items()}
            object.__setattr__(self, "_reducers", Handlers(resolved))
            object.__setattr__(self, "_effects", Handlers(dict(map(_effect, self.effects.items()))))
            object.__setattr__(self, "_timers", _timers(self.timer))
            object.__setattr__(self, "_values", Values(self))
            object.__setattr__(self, "_indexes", _indexes(self))

    def __repr__(self) -> str:
        return f"<State {self.path}>"


def as_opened(
    state: State[T],
    *,
    sensitive: bool,
    unrepeatable: bool,
    stored: Declarations,
    on_undecodable: Callable[[Record, Exception], object],
) -> State[T]:
    """A copy for one root, whose storage may say that the state is sensitive or unrepeatable."""
    opened = copy.copy(state)
    object.__setattr__(opened, "sensitive", sensitive)
    if unrepeatable:
        object.__setattr__(opened, "refresh", attrs.evolve(state.refresh, repeatable=False))
    object.__setattr__(opened, "_values", state._values.for_root(opened, stored, on_undecodable))
    return opened


def _frozen(mapping: Mapping[Any, Any], what: str) -> Mapping[Any, Any]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{what} must be a dict, not {type(mapping).__name__}")
    return MappingProxyType(dict(mapping))


def _lifetime(expire_after: Duration | None) -> float | None:
    seconds = math.inf if expire_after is None else positive_seconds(expire_after, "expire_after")
    return None if micros(seconds) == FOREVER else seconds


def _effect(entry: tuple[type, Any]) -> tuple[type, Effect | None]:
    cls, handler = entry
    if not isinstance(cls, type):
        raise TypeError(f"the keys of effects are classes, not {cls!r}")
    if handler is None or isinstance(handler, Effect):
        return cls, handler
    if not callable(handler):
        raise TypeError(f"the handler for {cls.__name__} must be an async function or an Effect")
    return cls, Effect(handler)


def _timers(timer: object) -> dict[str, Timer[Any]]:
    if timer is None:
        return {}
    if isinstance(timer, Timer):
        return {SINGLE: timer}
    if not isinstance(timer, Mapping):
        raise TypeError(f"timer must be a Timer or a dict of them, not {type(timer).__name__}")
    for name, named in timer.items():
        if type(name) is not str or not _TIMER_NAME.fullmatch(name):
            raise ValueError(
                f"a timer's name is a str of 1 to 64 letters, digits, '_', '.' or '-', not {name!r}"
            )
        if not isinstance(named, Timer):
            raise TypeError(f"timer {name!r} must be a Timer, not {type(named).__name__}")
    return dict(timer)


def _indexes(state: State[Any]) -> tuple[Index, ...]:
    if state.indexes and not state.partitioned:
        raise ValueError("indexes find partitions, so they need partitioned=True")
    coded = state.codec is not None
    return tuple(Index(state.type, state.version, names, coded) for names in sorted(state.indexes))


def _check_kinds(state: State[Any]) -> None:
    if not isinstance(state.path, str) or not _PATH.fullmatch(state.path):
        raise ValueError("a path is lower-case segments joined by '/', such as 'bank/account'")
    if len(state.path) > _MAX_PATH:
        raise ValueError(f"a path is at most {_MAX_PATH} characters")
    kinds = {"freshness": Freshness, "refresh": Refresh, "retention": Retention}
    switches = dict.fromkeys(("partitioned", "skip_unchanged", "sensitive"), bool)
    optional = {"codec": Codec}
    for name, kind in (kinds | switches | optional).items():
        given = getattr(state, name)
        if not isinstance(given, kind) and not (given is None and name in optional):
            raise TypeError(f"{name} must be a {kind.__name__}, not {type(given).__name__}")
    if state.retention.revert_only:
        raise ValueError("revert_only describes a whole store: give it to the provider")


def _check_source(state: State[Any]) -> None:
    refresh = state.refresh
    if state.loader is None:
        if refresh.every or refresh.warm or refresh.across_processes:
            raise ValueError("every, warm and across_processes need a loader")
    elif state.initial is not MISSING:
        raise ValueError("initial and loader exclude each other: keep one")
    elif not callable(state.loader) or inspect.isasyncgenfunction(state.loader):
        raise TypeError("loader must be an async function that takes a LoadContext")
    for partition in refresh.warm:
        partition_of(state, partition)


def _check_functions(state: State[Any]) -> None:
    for command, reducer in state.reducers.items():
        if not isinstance(command, type):
            raise TypeError(f"the keys of reducers are command classes, not {command!r}")
        checks.synchronous(reducer, f"the reducer for {command.__name__}")
    if state.validate is not None:
        checks.synchronous(state.validate, "validate")


def _check_versions(state: State[Any]) -> None:
    checks.count(state.version, "version", least=1)
    for version, migration in state.migrations.items():
        checks.count(version, "a key of migrations", least=1)
        checks.synchronous(migration, f"the migration from version {version}")
    unbroken = range(state.version - len(state.migrations), state.version)
    if sorted(state.migrations) != list(unbroken):
        raise ValueError(
            f"migrations must lead without a gap to version {state.version}, each keyed by the "
            f"version it upgrades from; it has {sorted(state.migrations)}"
        )

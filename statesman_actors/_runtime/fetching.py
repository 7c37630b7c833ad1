"""Running a loader: what it is given, and what becomes of its result. Also fan-in loaders."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic

import attrs
import trio
from typing_extensions import TypeVar

from .._model.errors import ProviderError
from .._model.heads import Head
from .._model.policies import Loaded, declaring
from .._model.snapshots import Snapshot, name_field
from .._model.times import micros
from .._model.writes import Fetched
from .slot import Slot
from .waiting import for_each

if TYPE_CHECKING:
    from .root import Root

T = TypeVar("T")
Deps = TypeVar("Deps", default=Any)


@attrs.frozen
class LoadContext(Generic[T, Deps]):
    """A loader's argument. `partition` is empty for a state that has none."""

    partition: str
    previous: Snapshot[T]
    deps: Deps = attrs.field(repr=False)
    root: Root
    _last_known: bool = attrs.field(default=True, repr=False, kw_only=True)  # of `previous`


@attrs.frozen
class _Partial:
    """A fan-in result with an optional field that failed."""

    result: object
    error: Exception


class Fetch:
    """One call of a loader. `run` has its own task, so `timeout` holds even if it will not stop."""

    def __init__(self, slot: Slot) -> None:
        runtime, head = slot.runtime, slot.head
        if head.cause is not None:  # or each error's traceback would keep the one before alive
            head = Head(slot.values, head.record)
        shown = head.observe(runtime.now(), last_known=True)
        previous = shown if shown.has_value else head.stored()  # the windows are for readers
        given = slot.address[2], previous, runtime.settings.deps, runtime.root
        self._context = LoadContext(*given, last_known=shown.has_value)
        self._fetched: Fetched | None = None
        self._slot = slot
        self._scope, self._ended = trio.CancelScope(), trio.Event()

    async def run(self) -> None:
        slot = self._slot
        with self._scope:
            while slot.fetching is not None:  # one that timed out, and has yet to stop
                await slot.fetching.wait()
            slot.fetching = self._ended
            try:
                self._fetched = await _fetch(slot, self._context)
            finally:
                slot.fetching = None
                self._ended.set()

    async def result(self) -> Fetched:
        timeout = self._slot.state.refresh.timeout
        with trio.move_on_after(timeout):
            await self._ended.wait()
            assert self._fetched is not None
            return self._fetched
        self._scope.cancel()
        error = trio.TooSlowError(f"the loader timed out: its timeout is {timeout:g} s")
        return Fetched(None, self._slot.runtime.now(), error=error)

    @property
    def timed_out(self) -> bool:
        return self._scope.cancel_called

    async def late_value(self) -> Fetched | None:
        """Wait for a loader that has timed out to stop. It may have returned a value after all."""
        await self._ended.wait()
        return self._fetched if self._fetched and self._fetched.encoded else None


async def _fetch(slot: Slot, context: LoadContext[Any]) -> Fetched:
    """Whatever goes wrong in a loader, or with its value, is a fault and not an exception."""
    loader, now = slot.state.loader, slot.runtime.now
    assert loader is not None
    try:
        result, lifetime, error = await _call(loader, context), None, None
        if isinstance(result, _Partial):
            error, result = result.error, result.result
        if isinstance(result, Loaded):
            result, lifetime = result.value, micros(result.fresh_for)
        return Fetched(slot.values.encode(result, slot.address), now(), lifetime, error)
    except BaseException as error:
        await trio.lowlevel.checkpoint_if_cancelled()  # it timed out, or the root is closing
        return Fetched(None, now(), error=error)


async def _call(loader: Callable[[Any], Awaitable[Any]], context: LoadContext[Any]) -> Any:
    pending = loader(context)
    if not inspect.isawaitable(pending):
        raise TypeError("a loader must be an async function")
    return await pending


FieldLoader = Callable[[LoadContext[Any]], Awaitable[Any]]


@attrs.frozen
class OptionalField:
    loader: FieldLoader


def optional(loader: FieldLoader) -> OptionalField:
    """Mark a `fan_in` field that keeps its last value, or its default, when its loader fails."""
    return OptionalField(loader)


def _field(value: Any, parameter: str) -> Any:
    """The attribute that a constructor's parameter sets. In attrs their names may differ."""
    fields = attrs.fields(type(value)) if attrs.has(type(value)) else ()
    return getattr(value, next((f.name for f in fields if f.alias == parameter), parameter))


def fan_in(
    cls: Callable[..., T], /, **fields: FieldLoader | OptionalField
) -> Callable[[LoadContext[T]], Awaitable[T]]:
    """A loader that builds `cls` from fields loaded in parallel.

    If a field returns `Loaded`, the shortest such lifetime is the value's.
    """
    loaders = {n: f.loader if isinstance(f, OptionalField) else f for n, f in fields.items()}
    with declaring(f"fan_in({getattr(cls, '__name__', cls)})"):
        signature = inspect.signature(cls)
        signature.bind(**fields)
        if not fields or not all(map(callable, loaders.values())):
            raise TypeError("give each field an async function that takes a LoadContext")

    def has_default(name: str) -> bool:
        parameter = signature.parameters.get(name)
        return parameter is not None and parameter.default is not parameter.empty

    async def load(context: LoadContext[T]) -> Any:
        values: dict[str, Any] = {}
        errors: dict[str, Exception] = {}

        async def load_field(name: str) -> None:
            try:
                values[name] = await _call(loaders[name], context)
            except Exception as error:
                name_field(error, name)
                if isinstance(error, ProviderError) or not isinstance(fields[name], OptionalField):
                    raise
                if context.previous.has_value and context._last_known:
                    values[name] = _field(context.previous.value, name)
                elif not has_default(name):
                    raise
                errors[name] = error

        await for_each(fields, load_field)
        lifetimes = [value.fresh_for for value in values.values() if isinstance(value, Loaded)]
        built = cls(**{n: v.value if isinstance(v, Loaded) else v for n, v in values.items()})
        result = Loaded(built, min(lifetimes)) if lifetimes else built
        return (
            _Partial(result, next(errors[n] for n in fields if n in errors)) if errors else result
        )

    return load

"""Building one loader from several, or from a function that loads many partitions."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import attrs

from .._model import checks
from .._model.errors import ProviderError
from .._model.policies import Loaded, declaring
from .._model.snapshots import name_field
from .contexts import LoadContext
from .host import current_host
from .loads.batches import Batches
from .loads.calling import BatchedLoader, Failure, PartlyFailed, call_loader
from .pauses import longest_pause
from .waiting import for_each

T = TypeVar("T")
Context = TypeVar("Context", bound=LoadContext[Any, Any])


FieldLoader = Callable[[LoadContext[Any]], Awaitable[Any]]


@attrs.frozen
class OptionalField:
    loader: FieldLoader


def optional(loader: FieldLoader) -> OptionalField:
    """Mark a `fan_in` field that keeps its last value, or its default, when its loader fails."""
    return OptionalField(loader)


def batched(
    fn: Callable[[list[Context]], Awaitable[Mapping[str, T | Loaded[T] | BaseException]]],
    max_size: int = 100,
) -> Callable[[Context], Awaitable[T | Loaded[T]]]:
    """A loader whose loads share one `await fn(loads)` if they are wanted at about the same time.

    `fn` maps each `load.partition` to a value, a `Loaded` or an exception.
    """
    with declaring("batched"):
        checks.count(max_size, "max_size", least=1)
        if not callable(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError("give it an async function that takes a list of LoadContext")
    batches = Batches(fn, max_size)

    async def load(context: Context) -> Any:
        lifetime = context.root._supervisor.lifetime
        result = await lifetime.host.run(batches.result, lifetime, context.partition, context)
        if isinstance(result, Failure):
            raise result.error.with_traceback(result.traceback)
        return result

    return BatchedLoader(load, (max_size,), fn)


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
                values[name] = await call_loader(loaders[name], context)
            except Exception as error:
                name_field(error, name)
                errors[name] = error
                if isinstance(error, ProviderError) or not isinstance(fields[name], OptionalField):
                    raise
                if context.previous.has_value and context._last_known:
                    values[name] = _field(context.previous.value, name)
                elif not has_default(name):
                    raise

        try:
            await current_host().run(for_each, fields, load_field)
        except Exception as error:
            # Another field's failure must not hide that a source has asked for a pause.
            pause = longest_pause(errors.values())
            if pause is None or pause is error:
                raise
            raise pause from pause.__cause__
        lifetimes = [value.fresh_for for value in values.values() if isinstance(value, Loaded)]
        built = cls(**{n: v.value if isinstance(v, Loaded) else v for n, v in values.items()})
        result = Loaded(built, min(lifetimes)) if lifetimes else built
        if not errors:
            return result
        first = next(errors[n] for n in fields if n in errors)
        return PartlyFailed(result, longest_pause(errors.values()) or first)

    sizes = [f.sizes if isinstance(f, BatchedLoader) else (1,) for f in loaders.values()]
    return BatchedLoader(load, sum(sizes, ())) if max(map(max, sizes)) > 1 else load

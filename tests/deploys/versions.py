"""Classes of one name in several versions, and roots that play several processes."""

import contextlib
import dataclasses
import functools
from typing import NamedTuple

import attrs
import msgspec
import pydantic

import statesman_actors as sa
from tests.storages import MemoryStorage


def split(fields):
    """A field is a type, or a type and its default."""
    return [(name, *spec) if type(spec) is tuple else (name, spec) for name, spec in fields.items()]


def frozen(name, /, **fields):
    made = {
        field: attrs.field(type=tp, default=default[0] if default else attrs.NOTHING)
        for field, tp, *default in split(fields)
    }
    return attrs.make_class(name, made, frozen=True)


def dataclass(name, /, **fields):
    return dataclasses.make_dataclass(name, split(fields))


def model(name, /, **fields):
    return pydantic.create_model(name, **{f: (tp, *(d or [...])) for f, tp, *d in split(fields)})


def struct(name, /, **fields):
    return msgspec.defstruct(name, split(fields))


FAMILIES = [frozen, dataclass, model, struct]


def changed(value, **fields):
    if isinstance(value, pydantic.BaseModel):
        return value.model_copy(update=fields)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **fields)
    return (attrs.evolve if attrs.has(type(value)) else dataclasses.replace)(value, **fields)


def change(**fields):
    return functools.partial(changed, **fields)


class Process(NamedTuple):
    root: sa.Root
    state: sa.State

    def __call__(self, partition="a"):
        return self.root.handle(self.state, partition)

    async def value(self, partition="a"):
        return (await self(partition).get()).value


@contextlib.asynccontextmanager
async def running(*types, storage=None, **options):
    """One process for each type or state, opened in that order."""
    storage = storage or MemoryStorage()
    async with contextlib.AsyncExitStack() as stack:
        processes = []
        for tp in types:
            is_state = isinstance(tp, sa.State)
            state = tp if is_state else sa.State("s", tp, partitioned=True, **options)
            root = await stack.enter_async_context(sa.open_root("app", [state], storage.twin()))
            processes.append(Process(root, state))
        yield processes

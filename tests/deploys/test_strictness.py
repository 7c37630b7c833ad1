"""A removed, renamed or retyped field is never read as a default, nor is a default that varies."""

import dataclasses
import functools
import itertools
import random
import time
import uuid
from datetime import UTC, date, datetime

import attrs
import msgspec
import pydantic
import pytest

import statesman_actors as sa
from tests.deploys.versions import FAMILIES, change, frozen, running
from tests.storages import MemoryStorage, SharedStorage

Short, Long = frozen("User", name=str), frozen("User", name=str, age=(int, 0))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("later", [{}, {"years": (int, 0)}], ids=["removed", "renamed"])
async def test_code_that_dropped_a_field_is_warned_and_refuses_it(storage, caplog, family, later):
    home = family("Home", city=str, age=(int, 0))
    renamed_class = family("House", city=str, **later)
    before, after = (family("User", first=h | None, homes=list[h]) for h in (home, renamed_class))
    async with running(before, after, storage=storage) as (old, new):
        (warning,) = warnings(caplog)
        assert all(words in warning for words in ("app:s", "$.first.age", "migration"))
        await old().set(before(first=None, homes=[home(city="Ulm", age=3)]))
        for call in (new().get, lambda: new().update(lambda user: user)):
            with pytest.raises(sa.SchemaError, match=r"\$\.homes\[0\]\.age: unknown field"):
                await call()


async def test_old_code_does_not_read_a_renamed_field_as_its_default():
    renamed = frozen("User", name=str, years=(int, 0))
    async with running(Long, renamed) as (old, new):
        await new().set(renamed("ada", 36))
        with pytest.raises(sa.SchemaError, match=r"\$\.years: unknown field"):
            await old().get()


async def test_neither_side_reads_a_retyped_field():
    retyped = frozen("User", name=str, age=(str, ""), vip=(bool, False))
    async with running(Long, retyped) as (old, new):
        await old("a").set(Long("ada", 36))
        await new("b").set(retyped("bob", "36"))
        for handle in (new("a"), old("b")):
            with pytest.raises(sa.SchemaError, match=r"\$\.age: expected"):
                await handle.get()


async def test_a_unions_tag_is_no_added_field():
    admin = frozen("Admin", name=str)
    async with running(Short, Short | admin) as (old, new):
        await new().set(admin("eve"))
        with pytest.raises(sa.SchemaError, match=r"\$type: unknown field"):
            await old().get()


async def test_a_rollback_is_no_removal_even_with_another_class_name(storage, caplog):
    async with running(Short, Long, storage=storage) as (_, new):
        await new().set(Long("ada", 36))
    for rolled_back in (Short, frozen("Person", name=str)):
        async with running(rolled_back, storage=storage) as (old,):
            await old().update(change(name=rolled_back.__name__))
    async with running(Long, storage=storage) as (new,):
        assert await new.value() == Long("Person", 36)
    assert warnings(caplog) == []


async def test_a_removal_with_a_migration_is_quiet_and_the_name_may_come_back(caplog):
    options = {"partitioned": True, "version": 2, "migrations": {1: lambda u: {"name": u["name"]}}}
    states = Long, sa.State("s", Short, **options), sa.State("s", Long, **options)
    async with running(*states) as (first, second, third):
        await first().set(Long("ada", 36))
        assert await second.value() == Short("ada")
        await third().set(Long("ada", 37))
        await second().update(change(name="eve"))
        assert await third.value() == Long("eve", 37)
    assert warnings(caplog) == []


async def test_the_order_of_declarations_survives_a_script_an_export_and_a_restore(tmp_path):
    source, target = (SharedStorage(tmp_path / name) for name in ("a.db", "b.db"))
    async with running(Short, Long, storage=source) as (_, new):
        await new().set(Long("ada", 36))
    async with running(sa.State("other", int), storage=source):
        pass
    await sa.export(source.provider(), tmp_path / "export")
    await sa.restore(target.provider(), tmp_path / "export")
    assert (await sa.verify(target.provider())).ok
    async with running(Short, frozen("User", name=str, vip=(int, 0)), storage=target) as (old, odd):
        assert await old.value() == Short("ada")
        with pytest.raises(sa.SchemaError, match="earlier declaration"):
            await odd().get()


async def test_a_follower_has_the_place_of_the_writers_that_declare_the_same(shared):
    async with running(Short, Long, storage=shared) as (old, new):
        await new().set(Long("ada", 36))
    async with sa.open_root("app", [old.state], shared.provider(read_only=True)) as root:
        assert (await root.handle(old.state, "a").get()).value == Short("ada")


@pytest.mark.parametrize(
    "damage", ["[", '{"since":0,"declarations":[{"version":1,"shape":{"class":1}}]}']
)
async def test_verify_reports_a_damaged_list_of_declarations_and_opening_mends_it(damage):
    storage = MemoryStorage()
    async with running(Short, storage=storage):
        pass
    provider = storage.provider()
    await provider.open()
    await provider.write(lambda tx: tx.put([sa.providers.Cell("declared\tapp\ts", damage)]))
    await provider.close()
    assert not (await sa.verify(provider)).ok
    async with running(Short, storage=storage):
        pass
    assert (await sa.verify(provider)).ok


def utc_now():
    return datetime.now(UTC).replace(microsecond=0)


def with_factory(family, tp, factory):
    if family == "attrs":
        fields = {"name": attrs.field(type=str), "x": attrs.field(type=tp, factory=factory)}
        return attrs.make_class("User", fields)
    if family == "pydantic":
        return pydantic.create_model(
            "User", name=str, x=(tp, pydantic.Field(default_factory=factory))
        )
    if family == "msgspec":
        return msgspec.defstruct(
            "User", [("name", str), ("x", tp, msgspec.field(default_factory=factory))]
        )
    field = dataclasses.field(default_factory=factory, init=family == "dataclass")
    return dataclasses.make_dataclass("User", [("name", str), ("x", tp, field)])


LIBRARIES = ["attrs", "dataclass", "not in __init__", "pydantic", "msgspec"]


@pytest.mark.parametrize("family", LIBRARIES)
@pytest.mark.parametrize(
    ("tp", "factory"),
    [
        (uuid.UUID, uuid.uuid4),
        (str, lambda: uuid.uuid4().hex[:1]),
        (datetime, datetime.now),
        (date, date.today),
        (datetime, lambda: utc_now()),
        (datetime, functools.partial(datetime.now, UTC)),
        (int, lambda: int(time.time())),
        (bool, lambda: random.random() < 2),
        (int, lambda counter=itertools.count(): sum(itertools.islice(counter, 1))),  # noqa: B008
    ],
)
async def test_a_default_that_varies_asks_for_a_migration(family, tp, factory):
    if family == "pydantic" and factory is datetime.now:
        factory = lambda: datetime.now()  # noqa: E731
    later = with_factory(family, tp, factory)
    async with running(Short, later) as (old, new):
        await old().set(Short("ada"))
        for _ in range(2):
            with pytest.raises(sa.SchemaError, match=r"\$\.x: .*call to call.*migration"):
                await new().get()
        written = await new().set(later(name="bob"))
        await old().update(change(name="eve"))
        assert (await new.value()).x == written.value.x


@pytest.mark.parametrize("family", LIBRARIES)
@pytest.mark.parametrize(
    ("tp", "factory"),
    [(list[int], list), (Short, lambda: Short("")), (uuid.UUID, lambda: uuid.UUID(int=0))],
)
async def test_a_steady_factory_is_a_default_like_any_other(family, tp, factory):
    if family == "pydantic" and tp is Short:
        tp, factory = date, lambda: date(2000, 1, 1)
    async with running(Short, with_factory(family, tp, factory)) as (old, new):
        await old().set(Short("ada"))
        assert (await new.value()).x == factory()


async def test_a_constructor_that_fills_in_a_varying_value_asks_for_a_migration_too():
    @dataclasses.dataclass
    class User:
        name: str
        id: uuid.UUID | None = None

        def __post_init__(self):
            self.id = self.id or uuid.uuid4()

    async with running(Short, User) as (old, new):
        await old().set(Short("ada"))
        with pytest.raises(sa.SchemaError, match=r"\$\.id: .*call to call"):
            await new().get()


async def test_so_does_a_default_that_varies_where_equality_does_not_look():
    @dataclasses.dataclass
    class Badge:
        id: uuid.UUID = dataclasses.field(init=False, compare=False)

        def __post_init__(self):
            self.id = uuid.uuid4()

    async with running(Short, with_factory("dataclass", Badge, Badge)) as (old, new):
        await old().set(Short("ada"))
        with pytest.raises(sa.SchemaError, match=r"\$\.x: .*call to call"):
            await new().get()

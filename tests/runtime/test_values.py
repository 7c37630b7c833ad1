"""Values, from the caller's side: what is kept, what is refused, and who can change it."""

import dataclasses
import enum
import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import attrs
import pydantic
import pytest
import trio

import statesman_actors as sa
from tests.runtime.sources import Source, opened, seen, stored


class Colour(enum.Enum):
    RED = "red"


@attrs.frozen
class Card:
    number: str


@dataclasses.dataclass(frozen=True)
class Transfer:
    number: str


@attrs.frozen
class Order:
    id: UUID
    payment: Card | Transfer
    total: Decimal
    placed: datetime
    due: date | None
    colour: Colour
    label: bytes
    lines: dict[str, tuple[int, float]]
    tags: frozenset[str]


@attrs.frozen
class Basket:
    items: list[int]
    weight: float = 0.0


ORDER = Order(
    UUID(int=7),
    Transfer("'; DROP TABLE records; --"),
    Decimal("10.10"),
    datetime(2024, 2, 29, 1, 2, 3, 4, UTC),
    None,
    Colour.RED,
    b"\x00\xff",
    {'nul\0 "quoted" \\ 😀': (2**63 - 1, 0.1 + 0.2)},
    frozenset("ab"),
)
BASKET = sa.State("basket", Basket, initial=Basket([]))


def append_two(basket):
    basket.items.append(2)
    return basket


@pytest.mark.parametrize(
    ("kind", "value"),
    [(Order, ORDER), (Card | Transfer, Transfer("1")), (str | None, None), (str, ""), (int, 0)],
)
async def test_a_warm_read_and_a_read_after_restart_agree(storage, kind, value):
    state = sa.State("value", kind)
    async with opened(state, storage.provider()) as (_, handle):
        await handle.set(value)
        warm = await handle.get(sa.Read.FRESH)
    async with opened(state, storage.provider()) as (_, handle):
        cold = await handle.get(sa.Read.FRESH)
    assert warm.has_value and cold.has_value
    assert warm.value == cold.value == value


async def test_the_runtime_keeps_the_decoded_value_and_not_the_callers(provider):
    async with opened(sa.State("value", float), provider) as (_, handle):
        assert type((await handle.set(1)).value) is float
        assert type(handle.cached.value) is float


async def test_readers_share_a_deeply_immutable_value(provider):
    async with opened(sa.State("value", tuple[Card, ...]), provider) as (_, handle):
        await handle.set((Card("1"),))
        assert (await handle.get()).value is (await handle.get()).value is handle.cached.value


async def test_no_mutation_by_a_writer_or_reader_reaches_the_state(provider):
    async with opened(BASKET, provider) as (root, handle):
        mine = Basket([1])
        written = await handle.set(mine)
        others = [written, handle.cached, *await handle.history()]
        others += [await handle.get(mode) for mode in sa.Read]
        others.append((await root.capture(handle))[handle])
        for basket in [mine, *(snapshot.value for snapshot in others)]:
            assert basket == Basket([1])
            basket.items.append(9)
        assert (await handle.update(append_two)).value == Basket([1, 2])


async def test_initial_cannot_be_changed_through_the_original_or_a_read(provider):
    original = Basket([1])
    state = sa.State("basket", Basket, partitioned=True, initial=original)
    original.items.append(9)
    async with opened(state, provider, "a") as (root, handle):
        (await handle.get()).value.items.append(9)
        assert (await handle.update(append_two)).value == Basket([1, 2])
        assert (await root.handle(state, "b").get()).value == Basket([1])


async def test_a_reducer_that_mutates_and_then_refuses_changes_nothing(provider):
    def spoil(basket):
        append_two(basket)
        raise LookupError

    async with opened(BASKET, provider) as (_, handle):
        await handle.set(Basket([1]))
        with pytest.raises(LookupError):
            await handle.update(spoil)
        assert (await handle.get()).value == Basket([1])


async def test_a_validator_cannot_change_what_is_stored(provider):
    async with opened(sa.State("basket", Basket, validate=append_two), provider) as (_, handle):
        assert (await handle.set(Basket([1]))).value == Basket([1])
        assert (await handle.get()).value == Basket([1])


async def test_chained_reducers_that_mutate_each_return_their_own_result(provider):
    results = []

    async def append():
        results.append(await handle.update(append_two))

    async with opened(BASKET, provider) as (_, handle), trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(append)
    assert {s.revision: s.value.items for s in results} == {n: [2] * n for n in range(1, 6)}


async def test_a_reducer_that_mutates_cannot_spoil_the_set_it_is_retried_on(shared):
    async def write():
        """Whichever of two tasks runs first sets; the other is chained on it."""
        await writes.pop()()

    async with (
        opened(BASKET, shared.provider()) as (_, handle),
        opened(BASKET, shared.provider()) as (_, other),
    ):
        await handle.get()
        await other.set(Basket([0]))
        writes = [lambda: handle.update(append_two), lambda: handle.set(Basket([1]))]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            nursery.start_soon(write)
        assert [basket.items for _, basket in await stored(handle)] == [[0], [1], [1, 2]]


async def test_waiters_and_the_loader_each_have_their_own_copy(provider):
    kept, results = Basket([1]), []

    async def load(context):
        if context.previous.has_value:
            append_two(context.previous.value)
            raise OSError("down")
        return kept

    async def read():
        results.append((await handle.get()).value)

    async with opened(sa.State("basket", Basket, loader=load), provider) as (_, handle):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read)
            nursery.start_soon(read)
        append_two(kept)
        append_two(results[0])
        await handle.refresh()
        assert results[1] == handle.cached.value == Basket([1])


async def test_each_subscriber_gets_its_own_copy(provider):
    async with opened(BASKET, provider) as (_, handle), handle.watch() as a, handle.watch() as b:
        await anext(a), await anext(b)
        await handle.set(Basket([1]))
        append_two((await anext(a)).value)
        assert (await anext(b)).value == handle.cached.value == Basket([1])


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (Basket([], math.nan), "weight"),
        (Basket([], "heavy"), "weight"),
        (Basket([1, "2"]), "items"),
        (Basket([1.5]), "items"),
        (Basket((1,)), "items"),
        (Basket(None), "items"),
        (Card("1"), "Basket"),
    ],
)
async def test_a_value_that_cannot_round_trip_is_refused_by_name(provider, value, field):
    async with opened(BASKET, provider) as (_, handle):
        await handle.set(Basket([1]))
        with pytest.raises(sa.InvalidValueError, match=f"app:basket.*{field}"):
            await handle.set(value)
        with pytest.raises(sa.InvalidValueError, match=f"app:basket.*{field}"):
            await handle.update(lambda _: value)
        assert await stored(handle) == [("SET", Basket([1]))]


async def test_a_value_may_be_16_mib_and_not_a_byte_more(storage):
    state = sa.State("value", str)
    largest = "é" + "x" * (16 * 1024 * 1024 - 4)  # two quotes, and two bytes for the first letter
    async with opened(state, storage.provider()) as (_, handle):
        await handle.set(largest)
        with pytest.raises(sa.InvalidValueError, match="16 MiB"):
            await handle.set(largest + "x")
    async with opened(state, storage.provider()) as (_, handle):
        snapshot = await handle.get()
    assert (snapshot.revision, snapshot.value == largest) == (1, True)


def shaped(**fields):
    return attrs.make_class("Profile", fields, frozen=True)


OLD = shaped(name=attrs.field(type=str), age=attrs.field(type=int))
NAME = {"name": attrs.field(type=str, default="")}
MISFITS = {
    "a removed field": shaped(**NAME),
    "a wrong type": shaped(**NAME, age=attrs.field(type=str, default="")),
    "a wrong type, mutable": shaped(**NAME, age=attrs.field(type=list[int], factory=list)),
}


async def write_old(storage, **options):
    async with opened(sa.State("profile", OLD, **options), storage.provider()) as (_, handle):
        await handle.set(OLD("Ada", 35))
        await handle.set(OLD("Ada", 36))


@pytest.mark.parametrize("misfit", MISFITS)
async def test_a_record_that_no_longer_decodes_is_refused_by_every_read(storage, misfit):
    await write_old(storage)
    state = sa.State("profile", MISFITS[misfit], initial=MISFITS[misfit]())
    async with opened(state, storage.provider()) as (_, handle):
        for mode in [sa.Read.CURRENT, *sa.Read]:
            with pytest.raises(sa.SchemaError, match=r"app:profile revision 2.*age"):
                await handle.get(mode)
        with pytest.raises(sa.SchemaError):
            _ = handle.cached.value
        with pytest.raises(sa.SchemaError):
            await handle.update(lambda value: value)
    async with opened(sa.State("profile", OLD), storage.provider()) as (_, handle):
        assert (await handle.get()).value == OLD("Ada", 36)


async def test_a_record_of_a_newer_version_is_refused(storage):
    await write_old(storage, version=2)
    async with opened(sa.State("profile", OLD), storage.provider()) as (_, handle):
        with pytest.raises(sa.SchemaError, match=r"app:profile revision 2.*version 2"):
            await handle.get()


async def test_a_missing_field_is_fine_only_if_it_has_a_default(storage):
    await write_old(storage)
    fields = {"name": attrs.field(type=str), "age": attrs.field(type=int)}
    lenient = shaped(**fields, city=attrs.field(type=str, default="London"))
    async with opened(sa.State("profile", lenient), storage.provider()) as (_, handle):
        assert (await handle.get()).value == lenient("Ada", 36, "London")
    strict = shaped(**fields, city=attrs.field(type=str))
    async with opened(sa.State("profile", strict), storage.provider()) as (_, handle):
        with pytest.raises(sa.SchemaError, match="city"):
            await handle.get()


@pytest.mark.parametrize(
    ("repair", "expected"),
    [(lambda h: h.set("new"), ("READY", "new")), (lambda h: h.clear(), ("CLEARED", None))],
    ids=["set", "clear"],
)
async def test_set_and_clear_work_on_a_record_that_no_longer_decodes(storage, repair, expected):
    await write_old(storage)
    async with opened(sa.State("profile", str), storage.provider()) as (_, handle):
        assert (await repair(handle)).revision == 3
        assert seen(await handle.get()) == expected


async def test_a_read_loads_over_a_record_that_no_longer_decodes(storage, autojump_clock):
    await write_old(storage)
    await trio.sleep(2)
    source = Source()
    state = source.state("profile", freshness=sa.Freshness(fresh_for=1))
    async with opened(state, storage.provider()) as (_, handle):
        for mode in (sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE, sa.Read.FRESH):
            assert (await handle.get(mode)).has_value
        assert (source.loads, handle.cached.revision) == (1, 3)


class Member(pydantic.BaseModel):
    name: str
    roles: list[str] = []
    joined: datetime | None = None


async def test_a_pydantic_type_adapter_fits_as_a_codec(storage):
    adapter = pydantic.TypeAdapter(Member)
    state = sa.State("member", Member, codec=sa.Codec(adapter.dump_json, adapter.validate_json))
    ada = Member(name="Ada", roles=["admin"], joined=datetime(2024, 1, 1, tzinfo=UTC))
    async with opened(state, storage.provider()) as (_, handle):
        (await handle.set(ada)).value.roles.clear()
        assert (await handle.get()).value == ada
    async with opened(state, storage.provider()) as (_, handle):
        assert (await handle.get()).value == ada
    numbers = pydantic.TypeAdapter(list[int])
    other = sa.State("member", list[int], codec=sa.Codec(numbers.dump_json, numbers.validate_json))
    async with opened(other, storage.provider()) as (_, handle):
        with pytest.raises(sa.SchemaError, match="app:member revision 1"):
            await handle.get()


@pytest.mark.parametrize(
    "encode",
    [
        lambda value: json.dumps(value.lower()).encode(),
        lambda value: value.encode(),
        lambda value: json.dumps(value).encode("utf-16"),
        lambda value: None,
        lambda value: 1 / 0,
    ],
    ids=["lossy", "not JSON", "not UTF-8", "not bytes", "raises"],
)
async def test_a_codec_that_does_not_give_the_value_back_stores_nothing(provider, encode):
    state = sa.State("value", str, codec=sa.Codec(encode, json.loads))
    async with opened(state, provider) as (_, handle):
        with pytest.raises(sa.InvalidValueError, match="app:value"):
            await handle.set("Ada")
        assert await handle.history() == []

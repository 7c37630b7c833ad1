"""Old code reads a value that has a field which later code added, and its edits keep that field."""

import copy
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import pydantic
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.deploys.versions import FAMILIES, change, changed, frozen, model, running

Old, New = frozen("User", name=str, n=int), frozen("User", name=str, n=int, vip=(bool, False))
Bump = frozen("Bump")


def bump(user, command=None):
    return changed(user, n=user.n + 1)


def users(family):
    old_home, new_home = family("Home", city=str), family("Home", city=str, zip=(str, ""))
    old = family("User", n=int, home=old_home | None)
    return old, old_home, family("User", n=int, home=new_home | None, vip=(bool, False)), new_home


@pytest.mark.parametrize("family", FAMILIES)
async def test_every_kind_of_edit_carries_the_fields_over(storage, family):
    old_user, old_home, new_user, new_home = users(family)
    async with running(old_user, new_user, storage=storage, reducers={Bump: bump}) as (old, new):
        await new().set(new_user(n=0, home=new_home(city="Ulm", zip="89073"), vip=True))
        assert await old.value() == old_user(n=0, home=old_home(city="Ulm"))
        user = old()
        assert (await user.update(bump)).value == old_user(n=1, home=old_home(city="Ulm"))
        await user.dispatch(Bump())
        await old.root.dispatch_many(old.state, [("a", Bump())] * 3)
        await old.root.transact([user], lambda tx: tx.set(user, bump(tx.get(user))))
        await old.root.transact([user], lambda tx: [tx.dispatch(user, Bump()) for _ in "12"])
        await user.update(lambda u: old_user(n=u.n, home=changed(u.home, city="Bonn")))
        await user.invalidate()
        assert await new.value() == new_user(n=8, home=new_home(city="Bonn", zip="89073"), vip=True)


@pytest.mark.parametrize("family", FAMILIES)
async def test_an_edit_that_changes_nothing_stores_the_same_text(family):
    old_user, _, new_user, new_home = users(family)
    async with running(old_user, new_user, skip_unchanged=True) as (old, new):
        await new().set(new_user(n=0, home=new_home(city="Ulm", zip="1")))
        assert (await old().update(copy.deepcopy)).revision == 1


async def test_a_models_added_fields_are_kept_with_their_aliases_and_secrets(storage):
    def release(**added):
        token = pydantic.SecretStr, pydantic.Field(alias="accessToken")
        return model("Login", n=(int, pydantic.Field(alias="count")), token=token, **added)

    renewal = pydantic.SecretStr | None, pydantic.Field(None, alias="refreshToken")
    before, after = release(), release(renewal=renewal, scope=(str, "all"))
    async with running(before, after, storage=storage, sensitive=True) as (old, new):
        await new().set(after(count=0, accessToken="a", refreshToken="r"))
        await old().update(change(n=1, token=pydantic.SecretStr("b")))
        wanted, found = after(count=1, accessToken="b", refreshToken="r"), await new.value()
        assert (found, found.model_fields_set) == (wanted, {"n", "token", "renewal"})


async def test_set_replaces_the_value_whole():
    async with running(Old, New, skip_unchanged=True) as (old, new):
        user = old()
        for write in (
            lambda: user.set(Old("ada", 1)),
            lambda: old.root.transact([user], lambda tx: tx.set(user, Old("ada", 1))),
        ):
            await new().set(New("ada", 1, True))
            await user.get()
            await write()
            assert await new.value() == New("ada", 1, False)


async def test_a_timer_carries_the_field_over(autojump_clock):
    fields = {"at": datetime | None, "n": int}
    before, after = frozen("Alarm", **fields), frozen("Alarm", **fields, tone=(str, ""))
    timer = sa.Timer(lambda alarm: alarm.at, change(at=None, n=1))
    states = sa.State("s", before, partitioned=True, timer=timer), after
    async with running(*states) as (old, new):
        await new().set(after(None, 0, "bell"))
        await old().update(change(at=old.root.now() + timedelta(seconds=5)))
        await trio.sleep(10)
        await settle(old.root)
        assert await new.value() == after(None, 1, "bell")


async def test_steps_messages_and_the_results_of_effects_carry_the_field_over():
    start, look, charge = frozen("Start"), frozen("Look"), frozen("Charge")

    async def handler(effect, context):
        return Bump()

    reducers = {
        Bump: bump,
        start: lambda user, _: sa.Step(bump(user), effects=[charge()]),
        look: lambda user, _: sa.Step(user, reply=user.n),
    }
    state = sa.State("s", Old, partitioned=True, reducers=reducers, effects={charge: handler})
    async with running(state, New) as (old, new):
        await new().set(New("ada", 0, True))
        assert await old().ask(look()) == 0
        assert (await new().get()).revision == 1
        await old().send(start())
        await settle(old.root)
        assert await new.value() == New("ada", 2, True)


async def test_an_edit_of_a_loaded_value_carries_the_field_over():
    async def load(context):
        return New("ada", 1, True)

    async with running(Old, New, loader=load) as (old, new):
        await new().get()
        await old().update(bump)
        assert await new.value() == New("ada", 2, True)


async def test_history_feeds_and_as_of_reads_show_the_value_without_the_field(storage):
    async with running(Old, New, storage=storage) as (old, new):
        written = await new().set(New("ada", 1, True))
        async with old.root.feed() as feed:
            seen = [(await anext(feed)).current, *await old().history()]
        seen += [await old().as_of(position=written.position), *await old.root.capture(old())]
        assert {snapshot.value for snapshot in seen} == {Old("ada", 1)}
        assert (await old.root.health()).ok


async def test_three_versions_keep_each_others_fields():
    third = frozen("User", name=str, n=int, vip=(bool, False), tags=(tuple[str, ...], ()))
    async with running(Old, New, third) as (first, second, last):
        await last().set(third("ada", 0, True, ("a",)))
        await first().update(bump)
        await second().update(change(vip=False))
        assert await last.value() == third("ada", 1, False, ("a",))


async def test_typed_dicts_and_named_tuples_carry_it_too():
    class Point(NamedTuple):
        x: int

    class NewPoint(NamedTuple):
        x: int
        y: int = 0

    class Doc(TypedDict):
        at: Point
        note: NotRequired[str]

    class NewDoc(TypedDict):
        at: NewPoint
        note: NotRequired[str]
        owner: NotRequired[str]

    async with running(Doc, NewDoc) as (old, new):
        await new().set({"at": NewPoint(1, 2), "owner": "ada"})
        await old().update(lambda doc: {"at": doc["at"]._replace(x=5), "note": "n"})
        assert await new.value() == {"at": NewPoint(5, 2), "owner": "ada", "note": "n"}


async def test_a_transaction_moves_an_item_to_another_partition_with_its_field():
    async with running(list[Old], list[New]) as (old, new):
        await new("a").set([New("ada", 1, True), New("bob", 2, True), New("eve", 3)])
        await new("b").set([])
        a, b = old("a"), old("b")

        def move(tx):
            ada, bob, _ = tx.get(a)
            tx.set(a, tx.get(a)[2:])
            tx.set(b, [*tx.get(b), ada, bob])

        await old.root.transact([a, b], move)
        assert await new.value("a") == [New("eve", 3)]
        assert await new.value("b") == [New("ada", 1, True), New("bob", 2, True)]


async def test_the_carried_field_counts_towards_the_size_limit():
    large = frozen("User", name=str, n=int, blob=(str, ""))
    async with running(Old, large) as (old, new):
        await new().set(large("", 0, "x" * 9_000_000))
        with pytest.raises(sa.InvalidValueError, match="16 MiB"):
            await old().update(change(name="x" * 9_000_000))


def adapted(cls):
    adapter = pydantic.TypeAdapter(cls)
    codec = sa.Codec(adapter.dump_json, adapter.validate_json)
    return sa.State("s", cls, partitioned=True, codec=codec)


async def test_a_states_own_codec_does_not_lose_the_field():
    line, new_line = model("Line", sku=str, n=int), model("Line", sku=str, n=int, gift=(int, 0))
    cart = model("Cart", n=int, lines=list[line])
    new_cart = model("Cart", n=int, lines=list[new_line], vip=(bool, False))
    tea, jam = new_line(sku="tea", n=1, gift=1), new_line(sku="jam", n=1, gift=2)
    async with running(adapted(cart), adapted(new_cart)) as (old, new):
        await new().set(new_cart(n=0, lines=[tea, jam], vip=True))
        await old().update(bump)
        await old().update(lambda c: changed(c, lines=[*c.lines, line(sku="rum", n=1)]))
        with pytest.raises(sa.SchemaError, match="gift"):
            await old().update(lambda c: changed(c, lines=[*map(bump, c.lines[1:])]))
        await old().update(lambda c: changed(c, lines=c.lines[1:]))
        await old().update(lambda c: changed(c, lines=[*map(bump, c.lines)]))
        with pytest.raises(sa.SchemaError, match=r"\$\.lines\[\.\.\.\]\.gift"):
            await old().update(lambda c: changed(c, lines=c.lines[::-1]))
        lines = [bump(jam), new_line(sku="rum", n=2)]
        assert await new.value() == new_cart(n=1, lines=lines, vip=True)


async def test_a_fields_own_codec_does_not_lose_it_either():
    _, old_home, _, new_home = users(model)
    before = frozen("User", n=int, home=Annotated[old_home, adapted(old_home).codec])
    after = frozen("User", n=int, home=Annotated[new_home, adapted(new_home).codec], vip=(int, 0))
    async with running(before, after) as (old, new):
        await new().set(after(0, new_home(city="Ulm", zip="89073"), 1))
        await old().update(bump)
        await old().update(lambda user: changed(user, home=changed(user.home, city="Bonn")))
        assert await new.value() == after(1, new_home(city="Bonn", zip="89073"), 1)


async def test_a_states_own_codec_may_drop_a_field_that_an_earlier_declaration_had():
    before, after = model("User", n=int, vip=(bool, False)), model("User", n=int)
    async with running(adapted(before), adapted(after)) as (old, new):
        await old().set(before(n=0, vip=True))
        await new().update(bump)
        assert await old.value() == before(n=1)

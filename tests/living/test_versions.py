import attrs
import pytest

import statesman_actors as sa
from tests.living.domain import opened, take


@attrs.frozen
class First:
    name: str


@attrs.frozen
class Second:
    names: tuple[str, ...]


@attrs.frozen
class Third:
    given: str
    family: str


STEPS = {
    1: lambda old: {"names": old["name"].split()},
    2: lambda old: dict(zip(("given", "family"), old["names"], strict=True)),
}
ADA = Third("Ada", "King")


def version(number, migrations=None, **options):
    migrations = {n: STEPS[n] for n in range(1, number)} if migrations is None else migrations
    cls = (First, Second, Third)[number - 1]
    return sa.State("user", cls, version=number, migrations=migrations, **options)


async def store(storage, number, value, **options):
    state = version(number)
    async with opened(storage.provider(), state) as root:
        return await root.handle(state).set(value, **options)


async def test_migrations_chain_on_every_kind_of_read_and_write_nothing(storage):
    await store(storage, 1, First("Ada King"))
    await store(storage, 2, Second(("Ada", "King")))
    state = version(3)
    async with opened(storage.provider(), state) as root, root.feed() as changes:
        user = root.handle(state)
        fed = await take(changes, 2)
        seen = [await user.get(), await user.as_of(position=1), *await user.history()]
        seen += [*await root.capture(user), fed[0].current, fed[1].current, fed[1].previous]
        assert {snapshot.value for snapshot in seen} == {ADA}
        assert (await root.transact([user], lambda tx: tx.get(user))).result == ADA
        assert (await user.get()).revision == 2


async def test_a_reducer_gets_the_upgraded_value_and_stores_the_new_version(storage):
    await store(storage, 1, First("Ada King"))
    state = version(3)
    async with opened(storage.provider(), state) as root:
        await root.handle(state).update(lambda user: attrs.evolve(user, given="Augusta"))
    state = version(3, {})
    async with opened(storage.provider(), state) as root:
        assert (await root.handle(state).get()).value == Third("Augusta", "King")


async def test_a_value_that_is_carried_over_keeps_its_version(storage):
    await store(storage, 1, First("Ada King"))
    state = version(3)
    async with opened(storage.provider(), state) as root:
        user = root.handle(state)
        await root.invalidate(state)
        await user.invalidate()
        await user.set(Third("Bob", "Stone"))
        await root.revert(state, to=1)
        assert [s.value for s in await user.history()] == [ADA, Third("Bob", "Stone"), *[ADA] * 3]


@pytest.mark.parametrize(
    ("stored", "state", "words"),
    [
        ((3, ADA), version(2), "version 3, newer"),
        ((1, First("Ada King")), version(3, {2: STEPS[2]}), "no migration"),
        ((1, First("Ada")), version(3), "ValueError"),
        ((1, First("Ada")), version(2, {1: lambda old: old}), "name"),
    ],
)
async def test_a_record_that_cannot_be_upgraded_is_refused_and_kept(storage, stored, state, words):
    await store(storage, *stored)
    async with opened(storage.provider(), state) as root:
        user = root.handle(state)
        for call in (
            user.get,
            lambda: user.update(lambda value: value),
            lambda: root.transact([user], lambda tx: tx.get(user)),
            lambda: user.wait_for(bool),
        ):
            with pytest.raises(sa.SchemaError, match=f"app:user revision 1 .*{words}"):
                await call()
        assert (await user.clear()).revision == 2


async def test_a_transaction_repeated_after_an_upgrade_is_a_replay(storage):
    for state, value in [(version(1), First("Ada King")), (version(3), ADA)]:
        async with opened(storage.provider(), state) as root:
            user = root.handle(state)
            done = await root.transact(
                [user], lambda tx, h=user, v=value: tx.set(h, v), idempotency_key="k"
            )
    assert (done.replayed, done[user].value) == (True, ADA)


@pytest.mark.parametrize("migrations", [{1: abs}, {3: abs}, {1: abs, 2: None}])
def test_migrations_that_do_not_lead_to_the_version_are_refused(migrations):
    with pytest.raises(sa.DeclarationError, match="migration"):
        version(3, migrations)

import dataclasses

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Source, opened


@attrs.frozen
class User:
    name: str
    roles: tuple[str, ...] = ()


@dataclasses.dataclass
class Member:
    name: str
    roles: tuple[str, ...] = dataclasses.field(default_factory=tuple)


@attrs.frozen
class Renamed:
    name: str
    _roles: tuple[str, ...] = ()


def users(cls=User, **options):
    name, roles = Source("ada"), Source(("admin",))
    loader = sa.fan_in(cls, name=name.load, roles=sa.optional(roles.load))
    return sa.State("user", cls, loader=loader, **options), name, roles


async def test_fields_load_in_parallel(provider):
    state, name, roles = users()
    async with opened(provider, state) as root, trio.open_nursery() as nursery:
        name.block(), roles.block()
        nursery.start_soon(root.handle(state).get)
        await name.entered.wait(), await roles.entered.wait()
        name.unblock(), roles.unblock()
        assert (await root.handle(state).get(sa.Read.FRESH)).value == User("ada", ("admin",))


@pytest.mark.parametrize("cls", [User, Member, Renamed])
@pytest.mark.parametrize("kept", [(), ("admin",)])
async def test_a_failed_optional_field_keeps_its_last_value_or_default(provider, cls, kept):
    state, name, roles = users(cls)
    async with opened(provider, state) as root:
        user = root.handle(state)
        if kept:
            await user.get()
            await user.invalidate()
        name.value, roles.error = "bob", OSError("no roles")
        served = await user.get()
        assert (served.status, served.error.message) == ("faulted", "roles: no roles")
        assert served.value == (await user.history())[0].value == cls("bob", kept)
        with pytest.raises(sa.StateUnavailableError, match="no roles"):
            await user.get(sa.Read.FRESH)


async def test_a_partial_outage_stores_only_new_values_and_ends_by_itself(provider, mock_clock):
    state, name, roles = users()
    async with opened(provider, state) as root:
        user, roles.error = root.handle(state), OSError("no roles")
        assert [(await user.refresh()).revision for _ in range(3)] == [1, 1, 1]
        name.value = "bob"
        assert (await user.refresh()).revision == 2
        roles.error = None
        mock_clock.jump(30)
        assert (await user.get()).value == User("bob")
        await settle(root)
        assert (user.cached.status, user.cached.value) == ("ready", User("bob", ("admin",)))


async def test_a_failed_required_field_is_the_fault_and_cancels_the_others(provider):
    state, name, roles = users()
    async with opened(provider, state) as root:
        name.error = KeyError("ada")
        roles.block()
        fault = await root.handle(state).get()
        assert (fault.error.type, fault.has_value) == ("KeyError", False)


async def test_an_optional_field_with_nothing_to_fall_back_on_fails_the_load(provider):
    name = Source()
    name.error = OSError("no name")
    state = sa.State("user", User, loader=sa.fan_in(User, name=sa.optional(name.load)))
    async with opened(provider, state) as root:
        fault = await root.handle(state).get()
        assert (fault.error.message, fault.has_value) == ("name: no name", False)


async def test_the_shortest_lifetime_of_a_field_is_the_values(provider, mock_clock):
    state, name, roles = users()
    name.value, roles.value = sa.Loaded("ada", 50), sa.Loaded((), 20)
    async with opened(provider, state) as root:
        loaded = await root.handle(state).get()
        assert (loaded.value, (loaded.fresh_until - root.now()).seconds) == (User("ada"), 20)


async def test_a_field_that_reads_its_own_state_is_a_cycle(provider):
    async def name(context):
        await context.root.handle(state).get()

    state = sa.State("user", User, loader=sa.fan_in(User, name=name))
    async with opened(provider, state) as root:
        assert (await root.handle(state).get()).error.type == "LoaderCycleError"


@pytest.mark.parametrize("fields", [{}, {"roles": abs}, {"name": abs, "age": abs}, {"name": 1}])
def test_fields_that_do_not_fit_the_class_are_refused(fields):
    with pytest.raises(sa.DeclarationError, match=r"fan_in\(User\)"):
        sa.fan_in(User, **fields)

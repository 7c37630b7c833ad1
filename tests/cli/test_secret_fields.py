"""The tools hide a state that has a pydantic secret. To its application nothing changes."""

import json
import traceback
from typing import Annotated

import pydantic
import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger.tables import query


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Account(pydantic.BaseModel):
    logins: list[Login]


SEALED = sa.Codec(
    lambda secret: json.dumps(secret.get_secret_value()[::-1]).encode(),
    lambda data: pydantic.SecretStr(json.loads(data)[::-1]),
)
SECRET = pydantic.SecretStr("hunter2")
login = sa.State("s", Login)


@pytest.fixture
def run(shared, capsys):
    async def run(command, *arguments):
        assert await trio.to_thread.run_sync(main, [command, shared.location, *arguments]) == 0
        return capsys.readouterr().out

    return run


def in_the_view(shared):
    return query(shared, "SELECT value FROM statesman_current")[0][0]


@pytest.mark.parametrize(
    ("tp", "options", "value", "hidden"),
    [
        (Account, {}, Account(logins=[Login(password=SECRET)]), True),
        (dict[str, pydantic.SecretBytes], {}, {"a": pydantic.SecretBytes(b"hunter2")}, True),
        (pydantic.SecretStr, {"codec": SEALED}, SECRET, False),
        (list[Annotated[pydantic.SecretStr, SEALED]], {}, [SECRET], False),
    ],
)
async def test_a_secret_is_hidden_unless_a_codec_has_it(shared, run, tp, options, value, hidden):
    state = sa.State("s", tp, **options)
    async with sa.open_root("app", [state], shared.provider()) as root:
        await root.handle(state).set(value)
    assert (in_the_view(shared) is None) is hidden
    for command in "get", "history":
        assert ("<sensitive>" in await run(command, "s")) is hidden


async def test_it_stays_hidden_when_older_code_opens_it_until_it_is_lifted(shared, run):
    async with sa.open_root("app", [login], shared.provider()) as root:
        await root.handle(login).set(Login(password=SECRET))
    async with sa.open_root("app", [sa.State("s", dict[str, str])], shared.provider()):
        assert in_the_view(shared) is None
    await run("lift-sensitive", "s")
    assert "hunter2" in in_the_view(shared)


async def test_it_keeps_its_history_whoever_writes(shared, run):
    for password in "ab":  # the second opener finds the mark
        async with sa.open_root("app", [login], shared.provider()) as root:
            await root.handle(login).set(Login(password=password))
    await run("invalidate", "s")
    await run("clear", "s", "--yes")
    async with sa.open_root("app", [login], shared.provider()) as root:
        history = await root.handle(login).history()
    assert [each.value.password.get_secret_value() for each in history[1:]] == ["b", "b", "a"]
    assert len(json.loads(await run("history", "s", "--json"))) == 4


async def test_a_repeat_gets_its_value_after_pruning(provider):
    state = sa.State("s", Login, retention=sa.Retention(revisions=1))
    async with sa.open_root("app", [state], provider) as root:
        handle = root.handle(state)
        await handle.set(Login(password="a"), idempotency_key="first")
        await handle.set(Login(password="b"))
        await root.prune()
        again = await handle.set(Login(password="a"), idempotency_key="first")
    assert (again.replayed, again.value) == (True, Login(password="a"))


async def test_a_state_that_was_sensitive_stays_so(provider):
    for state in sa.State("s", Login, sensitive=True), login, login:
        async with sa.open_root("app", [state], provider) as root:
            await root.handle(state).set(Login(password="a"))
            assert len(await root.handle(state).history()) == 1


async def test_lifting_leaves_it_hidden_while_the_type_has_the_secret(shared, run):
    for state in sa.State("s", Login, sensitive=True), login:
        async with sa.open_root("app", [state], shared.provider()) as root:
            await root.handle(state).set(Login(password=SECRET))
    assert "stays hidden" in await run("lift-sensitive", "s")
    assert in_the_view(shared) is None
    async with sa.open_root("app", [login], shared.provider()) as root:
        await root.handle(login).set(Login(password="new"))
        assert len(await root.handle(login).history()) == 2


async def test_an_error_does_not_quote_what_a_migration_said(provider):
    def migrate(data):
        raise ValueError(f"cannot use {data}")

    async with sa.open_root("app", [login], provider) as root:
        await root.handle(login).set(Login(password=SECRET))
    newer = sa.State("s", Login, version=2, migrations={1: migrate})
    async with sa.open_root("app", [newer], provider) as root:
        with pytest.raises(sa.SchemaError, match="details withheld") as raised:
            await root.handle(newer).get()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


async def test_the_tools_show_its_retention_and_all_of_a_long_history(shared, run):
    state = sa.State("s", Login, retention=sa.Retention(revisions=50))
    async with sa.open_root("app", [state], shared.provider()) as root:
        for length in range(25):
            await root.handle(state).set(Login(password="x" * length))
    assert "sensitive revisions=50" in await run("info")
    shown = json.loads(await run("history", "s", "--json", "--limit", "30"))
    assert [each["revision"] for each in shown] == [*range(25, 0, -1)]

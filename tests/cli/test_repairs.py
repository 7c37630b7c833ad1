"""`set`, `clear`, `erase`, `delete` and `find`: what they store, refuse and ask."""

import json
import os
import pty
import signal

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.cli.desk import Order, as_json, order, secret
from tests.cli.test_processes import started
from tests.ledger.shop import SECRET, contents, exported
from tests.ledger.tables import query
from tests.model.kinds import Positive

on_sqlite = pytest.mark.parametrize("shared", ["sqlite"], indirect=True)


def opened(shared, *states, **options):
    return sa.open_root("desk", states or [order, secret], shared.provider(**options))


@pytest.fixture
async def run(shared, capsys):
    """A command that fails must have changed nothing, and any other leaves a sound ledger."""
    async with opened(shared) as root:
        for cents, name in enumerate(("a1", "a2", "b"), 1):
            await root.handle(order, name).set(Order(cents))
        await root.handle(secret, "api").set(SECRET)

    async def run(command, *arguments, status=0):
        before = contents(await exported(shared.provider())) if status else None
        found = await trio.to_thread.run_sync(main, [command, shared.location, *arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        assert SECRET not in out + err
        if status:
            assert contents(await exported(shared.provider())) == before
        return json.loads(out) if "--json" in arguments and not status else out + err

    yield run
    assert (await sa.verify(shared.provider())).problems == ()


async def read(shared, state, name=None):
    async with opened(shared, state) as root:
        return await root.handle(state, name).get()


async def declare(shared, *states):
    for state in states:
        async with opened(shared, state):
            pass


async def test_set_shows_what_changed_and_heeds_the_revision(run, shared):
    arguments = "set", "order", "a1", "--value", as_json(500), "--expected-revision"
    assert "at revision 1, not the expected 0" in await run(*arguments, "0", status=1)
    assert (await run(*arguments, "1")).splitlines() == [
        "desk:order['a1']: set revision 2, at version 1.",
        "  - $.cents: 1",
        "  + $.cents: 500",
    ]
    assert (await read(shared, order, "a1")).value == Order(500)


@on_sqlite
async def test_a_value_that_does_not_fit_is_refused_with_its_field(run):
    for value, message in {
        as_json("5"): "$.cents: expected int, found str",
        as_json(5.0): "$.cents: expected int, found float",
        as_json(cnets=5): "$.cnets: unknown field of Order",
        as_json(zip=...): "$.zip: missing field of Order",
        as_json(color="RED"): '$.color: not a member of Color, which has "red", "blue"',
        as_json(rate=1.1): "$.rate: expected decimal.Decimal as a string",
        as_json(due="tomorrow"): "$.due: the string is not a valid datetime",
        as_json()[:-1] + ', "cents": 2}': "the same key twice",
        "[" * 5000 + "]" * 5000: "nested more than 100",
        as_json(zip="x" * 2**24): "over the limit of 16 MiB",
        as_json(float("nan")): "not JSON",
        as_json(zip="\ud800"): "not JSON",
        '"\udcff"': "not JSON",
        "": "not JSON",
    }.items():
        assert message in await run("set", "order", "a1", "--value", value, status=1)


@on_sqlite
async def test_set_writes_the_newest_version_although_an_old_script_opened_last(run, shared):
    dollars = sa.State("price", int)
    cents = sa.State("price", int, version=2, migrations={1: lambda amount: amount * 100})
    async with opened(shared, dollars) as root:
        await root.handle(dollars).set(4)
    await declare(shared, cents, dollars)
    warned = await run("set", "price", "--value", "500", status=1)
    assert "has version 1. Yours is written as version 2" in warned
    assert "opened it last declares version 1" in warned
    await run("set", "price", "--value", "500", "--yes")
    assert (await read(shared, cents)).value == 500


@on_sqlite
async def test_an_added_field_is_wanted_and_old_code_still_reads_the_value(run, shared):
    def declared(**fields):
        typed = {name: attrs.field(type=tp) for name, tp in fields.items()}
        return sa.State("box", attrs.make_class("Box", typed))

    old, new = declared(a=int), declared(a=int, b=str)
    await declare(shared, old, new, old)
    assert "$.b: missing" in await run("set", "box", "--value", '{"a": 1}', status=1)
    await run("set", "box", "--value", '{"a": 1, "b": "x"}')
    assert ((await read(shared, new)).value.b, (await read(shared, old)).value.a) == ("x", 1)
    await declare(shared, declared(a=str), old)
    assert "two types" in await run("set", "box", "--value", '{"a": "x"}', status=1)


@on_sqlite
@pytest.mark.parametrize(
    ("tp", "options", "named"),
    [
        (Positive, {}, "(Positive)"),
        (dict[str, int], {"validate": len}, "validate"),
        (object, {"codec": sa.Codec(lambda v: json.dumps(v).encode(), json.loads)}, "codec"),
    ],
)
async def test_what_only_the_application_can_check_needs_unchecked(run, shared, tp, options, named):
    await declare(shared, state := sa.State("own", tp, **options))
    if "validate" in options:
        await declare(shared, sa.State("own", tp))  # a script that leaves it out
    assert named in await run("set", "own", "--value", '{"n": 1}', "--yes", status=1)
    assert "Not checked" in await run("set", "own", "--value", '{"n": 1}', "--unchecked")
    assert (await read(shared, state)).value in (Positive(1), {"n": 1})
    if not options:
        assert "$.n" in await run("set", "own", "--value", '{"n": ""}', "--unchecked", status=1)


@on_sqlite
async def test_a_type_that_storage_does_not_have_is_not_guessed(run, shared):
    query(shared, "DELETE FROM statesman_cells WHERE key LIKE 'declared%'")
    assert "Open the store once" in await run("set", "order", "b", "--value", as_json(), status=1)


async def test_a_sensitive_value_is_never_shown_and_keeps_no_history(run, shared):
    assert "no history" in await run("set", "secret", "api", "--value", '"new"', status=1)
    assert "expected str" in await run("set", "secret", "api", "--value", f'["{SECRET}"]', status=1)
    assert "<sensitive>" in await run("erase", "secret", "api", status=1)
    assert "sensitive" in await run("find", "secret", "a=b", status=1)
    await run("set", "secret", "api", "--value", f'"{SECRET}2"', "--yes")
    assert (await exported(shared.provider())).count(SECRET.encode()) == 1
    await run("clear", "secret", "api", "--yes")
    assert SECRET.encode() not in await exported(shared.provider())


async def test_clear_keeps_history_and_erase_does_not(run):
    async def values():
        return [each["value"] for each in await run("history", "order", "b", "--json")]

    await run("clear", "order", "b", "--yes")
    assert await values() == [None, json.loads(as_json(3))]
    await run("erase", "order", "b", "--yes")
    assert await values() == [None] * 3


async def test_a_deleted_partition_loses_its_name_and_reuses_no_revision(run, shared, monkeypatch):
    await run("delete", "order", "b", "--yes")
    assert "2 partitions with the prefix 'a': 'a1', 'a2'" in await run(
        "delete", "order", "--prefix", "a", "--yes"
    )
    async with opened(shared) as root:
        await root.prune()
    assert query(shared, "SELECT partition FROM statesman_heads") == [("api",)]
    made = await run("set", "order", "b", "--value", as_json(), "--expected-revision", "0")
    assert "set revision 3" in made


async def test_a_mistyped_name_is_not_stored(run, shared):
    for command in ("clear", "erase", "delete"):
        assert "does not exist" in await run(command, "order", "typo", "--yes")
    assert b"typo" not in await exported(shared.provider())


async def test_set_starts_a_new_life_after_expiry_and_is_fresh_for_the_states_time(run, shared):
    login = sa.State("login", int, expire_after=3600, freshness=sa.Freshness(60))
    async with opened(shared, login) as root:
        await root.handle(login).set(1)
    head = "SELECT id FROM statesman_heads WHERE path = 'login'"
    query(shared, f"UPDATE statesman_records SET value_at = 1 WHERE head = ({head})")
    await run("set", "login", "--value", "2", "--expected-revision", "0")
    assert [(h["revision"], h["value"]) for h in await run("history", "login", "--json")] == [
        (3, 2)
    ]
    assert (await run("get", "login", "--json"))["fresh_until"] is not None


DESTROYING = [
    *([command, "order", "b"] for command in ("clear", "erase", "delete")),
    ["delete", "order", "--prefix", ""],
]


@on_sqlite
async def test_without_a_terminal_nothing_is_destroyed(run):
    for arguments in DESTROYING:
        assert "Add --yes" in await run(*arguments, status=1)
    assert "partitioned" in await run("delete", "order", "--yes", status=1)
    assert "excludes" in await run("delete", "order", "b", "--prefix", "b", "--yes", status=2)


async def test_a_single_writers_claim_refuses_them(run, shared):
    async with opened(shared, secret, single_writer=True):
        for arguments in [*DESTROYING, ["set", "order", "b", "--value", as_json()]]:
            assert "single writer" in await run(*arguments, "--yes", status=1)


@on_sqlite
@pytest.mark.parametrize(
    ("answer", "status", "left"), [("y", 0, None), ("", 1, 3), ("^C", 130, 3), ("late", 1, 4)]
)
async def test_on_a_terminal_it_asks(run, shared, answer, status, left):
    keyboard, terminal = pty.openpty()
    with started("erase", shared.location, "order", "b", stdin=terminal) as process:
        shown = b""
        while not shown.endswith(b"[y/N] "):
            shown += process.stderr.read(1) or pytest.fail(shown.decode())
        assert b'is at revision 1: {"cents":3' in shown
        if answer == "late":  # the answer is about a value that has been replaced since
            await run("set", "order", "b", "--value", as_json(4))
        if answer == "^C":
            process.send_signal(signal.SIGINT)
        else:
            os.write(keyboard, b"y\n" if answer else b"\n")
        assert process.wait(30) == status
    os.close(keyboard)
    os.close(terminal)
    assert ((await run("get", "order", "b", "--json"))["value"] or {}).get("cents") == left


async def test_find(run):
    async def names(*arguments):
        found = await run("find", "order", *arguments, "--json")
        return [head["partition"] for head in found["partitions"]]

    await run("set", "order", "c", "--value", as_json(2, zip="null", rate="2"))
    assert await names("cents=2") in (["a2", "c"], ["c", "a2"])
    assert await names("cents>=3") == await names("cents>=2.5", "cents<=3") == ["b"]
    assert sorted(await names("zip=12345")) == sorted(await names("rate=1.1")) == ["a1", "a2", "b"]
    assert await names("zip=null") == await names('zip="null"') == ["c"]
    first = await run("find", "order", "cents>=0", "--limit", "3", "--json")
    assert await names("cents>=0", "--after", first["next_after"]) == ["b"]
    assert '{"cents":3' in await run("find", "order", "cents=3")
    for wrong, message in {
        "color=red": "no index",
        "cents=many": "cannot be compared",
        "cents>1": "A condition is",
    }.items():
        assert message in await run("find", "order", wrong, status=1)
    assert "one value" in await run("find", "order", "cents=1", "cents=2", status=1)

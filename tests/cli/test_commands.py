"""The commands, on every shared storage."""

import json
import os
import re
import shlex
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main, output
from statesman_actors._ledger import past
from statesman_actors.testing import settle
from tests.ledger import shop
from tests.ledger.shop import AWKWARD, SECRET, open_shop, stock
from tests.ledger.tables import query
from tests.ledger.test_verify import execute


@pytest.fixture
async def run(shared, capsys):
    await stock(shared.provider())

    async def run(command, *arguments, status=0):
        found = await trio.to_thread.run_sync(main, [command, shared.location, *arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        assert not status or err.count("\n") == 1
        return err if status else json.loads(out) if arguments[-1:] == ("--json",) else out

    return run


async def test_info_and_ls_count_and_page(run):
    (root,) = (await run("info", "--json"))["roots"]
    counts = {state["path"]: state["counts"] for state in root["states"]}["shop/price"]
    assert counts == {"ready": 1, "stale": 0, "invalidated": 1, "cleared": 0, "faulted": 2}
    assert [(c["name"], c["lag"]) for c in root["consumers"]] == [("mailer", 18)]
    page = await run("ls", "shop/price", "--status", "faulted", "--limit", "1", "--json")
    assert page["next_after"] == "bad"
    page = await run("ls", "shop/price", "--status", "faulted", "--after", "bad", "--json")
    assert [head["partition"] for head in page["partitions"]] == [f"bad{AWKWARD}"]


async def test_the_past_is_exact_or_refused(run):
    first = (await run("history", "shop/cart", "ada", "--json"))[-1]
    assert await run("get", "shop/cart", "ada", "--as-of", first["committed_at"], "--json") == first
    assert "outside the retained" in await run("get", "shop/motto", "--as-of", "16", status=1)
    assert "with its zone" in await run("get", "shop/motto", "--as-of", "2020-01-01", status=2)


@pytest.mark.parametrize("form", [(), ("--json",)])
async def test_no_secret_and_no_control_character_is_printed(run, form):
    calls = [("tail", "--after", "0", "--limit", "16"), ("ls", "shop/cart")]
    for place in ("shop/token", "api"), ("shop/cart", AWKWARD), ("shop/price", f"bad{AWKWARD}"):
        calls += [("get", *place), ("history", *place), ("history", *place, "--diff")]
    printed = "".join([await run(*call, *form, "--root", "shop") for call in calls])
    assert SECRET not in printed and "<sensitive>" in printed and "[bold red]x[/]" in printed
    assert printed.replace("\n", "").isprintable()


async def test_tail_keeps_to_its_root_and_names_only_pruned_gaps(run, shared, capsys, monkeypatch):
    monkeypatch.setattr("statesman_actors._admin.tail.PAGE", 2)
    for name in "other", "shop":
        async with sa.open_root(name, [shop.cart], shared.provider()) as root:
            await root.handle(shop.cart, "last").set(shop.Cart())
    options = ["--root", "shop", "--after", "14", "--limit", "4"]
    assert await trio.to_thread.run_sync(main, ["tail", shared.location, *options]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["15", "18", "19", "21"]
    assert err == "Positions 16 to 17 are pruned.\n"
    assert "past the head" in await run("tail", "--after", "22", status=1)


async def test_a_running_process_sees_an_invalidation(run, shared):
    async with open_shop(shared.provider()) as root:
        ada = root.handle(shop.cart, "ada")
        await ada.set(shop.Cart())
        assert "1 partition." in await run("invalidate", "shop/cart", "--prefix", "a")
        assert (await ada.get()).status is sa.Status.INVALIDATED
        await run("invalidate", "shop/token", "api")
        assert [s.revision for s in await root.handle(shop.token, "api").history()] == [3]


async def test_a_claim_stops_invalidate_until_release_displaces_its_holder(run, shared):
    async with open_shop(shared.provider(single_writer=True)) as root:
        assert "single writer has claimed" in await run("invalidate", "shop/motto", status=1)
        assert "token 1" in await run("release")
        await run("invalidate", "shop/motto")
        with pytest.raises(sa.WriterChangedError):
            await root.handle(shop.motto).set("late")
    async with open_shop(shared.provider(single_writer=True)):
        assert (await run("info", "--json"))["writer_claim"] == 2


async def test_several_namespaces_need_a_choice_and_a_name_stays_text(run, shared):
    async with sa.open_root('a"]) --> b', [], shared.provider(namespace="eu")):
        assert "several namespaces: default, eu" in await run("export", status=1)
    chart = await run("manifest", "--namespace", "eu", "--mermaid")
    assert chart == 'flowchart LR\n  root(("a#34;#93;#41; --#62; b"))\n'


@pytest.mark.parametrize("command", ["info", "export", "verify", "tail", "release", "migrate"])
def test_a_missing_store_is_not_created(command, tmp_path, capsys):
    assert main([command, str(tmp_path / "typo.db")]) == 1
    assert "does not exist" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [["x", f"postgresql://u:{SECRET}@/db"], [f"mysql://u:{SECRET}@/db"], [f"password={SECRET}"]],
)
def test_an_error_shows_no_password(arguments, capsys):
    assert main(["info", *arguments])
    assert SECRET not in capsys.readouterr().err


@pytest.mark.parametrize("command", ["info", "export"])
def test_a_closed_pipe_ends_a_command_quietly(command, tmp_path):
    trio.run(stock, sa.SQLiteProvider(tmp_path / "shop.db"))
    read, write = os.pipe()
    os.close(read)
    line = [Path(sys.executable).with_name("statesman-actors"), command, tmp_path / "shop.db"]
    done = subprocess.run(line, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_key_value_pairs_are_not_taken_for_a_file_to_create(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trio.run(stock, source := sa.MemoryProvider())
    trio.run(sa.export, source, "shop.jsonl")
    assert main(["restore", f"host=db password={SECRET}", "shop.jsonl"]) == 1
    assert "not key=value pairs" in capsys.readouterr().err
    assert os.listdir() == ["shop.jsonl"]


async def test_the_hint_for_the_next_page_is_safe_to_paste_into_a_shell(shared, capsys):
    name = "it's $(a) `b`"
    async with open_shop(shared.provider()) as root:
        for partition in name, "z":
            await root.handle(shop.cart, partition).set(shop.Cart())
    await trio.to_thread.run_sync(main, ["ls", shared.location, "shop/cart", "--limit", "1"])
    assert capsys.readouterr().err.endswith(f"--after {shlex.quote(name)}.\n")


@pytest.mark.parametrize("partition", [(), ("new",), ("old",)])
async def test_invalidate_keeps_a_load_in_flight_from_being_stored(run, shared, partition):
    started, answer, answers = trio.Event(), trio.Event(), ["before", "after"]

    async def load(context):
        started.set()
        await answer.wait()
        return answers.pop(0)

    rate = sa.State("rate", str, partitioned=True, loader=load)
    async with sa.open_root("fx", [rate], shared.provider()) as root:
        await root.handle(rate, "old").set("first")
        handle = root.handle(rate, *partition or ["new"])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(handle.refresh)
            await started.wait()
            await run("invalidate", "rate", *partition)
            answer.set()
        values = [snapshot.value for snapshot in await handle.history()]
    assert values[0] == "after" and "before" not in values


async def test_a_value_past_its_freshness_is_stale_in_every_command(run, shared):
    def quote(fresh_for):
        return sa.State("quote", int, partitioned=True, freshness=sa.Freshness(fresh_for))

    async with sa.open_root("fx", [lasting := quote(3600)], shared.provider()) as root:
        await root.handle(lasting, "a").set(1)
    for fresh_for, status in (3600, "ready"), (0.001, "stale"):
        async with sa.open_root("fx", [quote(fresh_for)], shared.provider()):
            assert (await run("get", "quote", "a", "--json"))["status"] == status
            assert len((await run("ls", "quote", "--status", status, "--json"))["partitions"]) == 1
            (found,) = (await run("info", "--root", "fx", "--json"))["roots"]
            assert found["states"][0]["counts"][status] == 1


async def test_a_stored_retention_is_shown_obeyed_and_left_as_it_is(run, shared):
    retention = sa.Retention(positions=2)
    async with open_shop(shared.provider(retention=retention, replace_retention=True)):
        pass
    await run("invalidate", "shop/cart", "ada")
    assert "retention     positions=2\n" in await run("info")
    assert "outside the retained" in await run("get", "shop/cart", "ada", "--as-of", "1", status=1)
    assert (await run("get", "shop/cart", "ada", "--as-of", "19", "--json"))["revision"] == 3


async def test_the_largest_value_is_shown_whole_or_cut_to_a_row(run, shared):
    largest = "x" * (16 * 2**20 - 2)
    async with open_shop(shared.provider()) as root:
        await root.handle(shop.motto).set(largest)
    assert (await run("get", "shop/motto", "--json"))["value"] == largest
    assert len(await run("history", "shop/motto")) < 1000
    assert len(await run("tail", "--after", "19", "--limit", "1")) < 1000


async def test_history_holds_a_page_of_large_values_at_a_time(run, shared, monkeypatch):
    monkeypatch.setattr(past, "PAGE_BYTES", size := 100_000)
    async with open_shop(shared.provider()) as root:
        for total in range(60):
            await root.handle(shop.cart, "big").set(shop.Cart(("x" * size,), total))
    tracemalloc.start()
    try:
        diff = await run("history", "shop/cart", "big", "--diff", "--limit", "59")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert re.findall(r"\+ \$\.total: (\d+)", diff) == [str(n) for n in range(59, 0, -1)]
    assert peak < 30 * size
    listed = await run("history", "shop/cart", "big", "--before", "9", "--json")
    assert [shown["revision"] for shown in listed] == [8, 7, 6, 5, 4, 3, 2, 1]
    assert await run("history", "shop/cart", "nobody", "--json") == []


async def test_a_damaged_manifest_is_one_line_that_points_to_verify(run, shared):
    execute(shared, "UPDATE statesman_cells SET value = replace(value, 'freshness', 'other')")
    for call in ("info",), ("manifest", "--mermaid"), ("ls", "shop/cart"), ("tail",):
        assert "Run `verify`" in await run(*call, status=1)
    assert "is damaged" in await run("verify", status=1)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_store_that_is_no_file_is_named(make, tmp_path, capsys):
    make(tmp_path / "store")
    assert main(["info", str(tmp_path / "store")]) == 1
    assert "is not a regular file" in capsys.readouterr().err


async def test_a_state_stays_sensitive_until_it_is_lifted(run, shared):
    async def shown():
        view = query(shared, "SELECT value, error FROM statesman_current")
        places = repr(view), await run("get", "shop/token", "api")
        (root,) = (await run("info", "--json"))["roots"]
        assert [state["declared"] for state in root["states"]] == [True] * len(shop.STATES)
        declared = {s["path"]: s for s in (await run("manifest", "--json"))["states"]}
        return [*(SECRET in place for place in places), not declared["shop/token"]["sensitive"]]

    careless = sa.State("shop/token", str, partitioned=True)
    async with sa.open_root("shop", [careless], shared.provider()):
        assert await shown() == [False] * 3
    said = await run("lift-sensitive", "shop/token")
    assert "marks it again" in said and "until they are restarted" in said
    assert await shown() == [True] * 3
    assert "Nothing was changed" in await run("lift-sensitive", "shop/token")
    assert "no state 'shop/typo'" in await run("lift-sensitive", "shop/typo", status=1)
    await run("verify")
    async with open_shop(shared.provider()):
        assert await shown() == [False] * 3


async def test_info_shows_a_consumers_error_as_text(run, shared):
    def fail(change):
        raise OSError(AWKWARD)

    async with open_shop(shared.provider()) as root, trio.open_nursery() as nursery:
        await nursery.start(root.consume, "mailer", fail, shop.cart)
        while not (lag := (await root.health()).consumers[0]).error:
            await settle(root)
        nursery.cancel_scope.cancel()
    (shown,) = (await run("info", "--json"))["roots"][0]["consumers"]
    assert shown["error"] == lag.error and "[bold red]x[/]" in lag.error
    assert datetime.fromisoformat(shown["failing_since"]) == lag.failing_since
    row = (await run("info")).removesuffix("\n").split("\n")[-1]
    assert f"{shown['failing_since']}  OSError: " in row and "[bold red]x[/]" in row
    assert row.isprintable()


@pytest.mark.parametrize("regrowth", [0, 2])
async def test_tail_stops_when_the_log_is_rewound(run, shared, monkeypatch, regrowth):
    async def commit(*names):
        async with open_shop(shared.provider()) as root:
            for name in names:
                await root.handle(shop.cart, name).set(shop.Cart())

    def rewind(line):
        printed.append(line)
        for statement in (
            "DELETE FROM statesman_records WHERE id = 20",
            "DELETE FROM statesman_heads WHERE partition = 'lost'",
            "UPDATE statesman_namespaces SET position = {}, committed_at = {}, last_session = {}, "
            "since = {}".format(*tip),
        ):
            query(shared, statement)
        with ThreadPoolExecutor() as pool:
            pool.submit(trio.run, commit, *map(str, range(regrowth))).result()

    (tip,) = query(
        shared, "SELECT position, committed_at, last_session, since FROM statesman_namespaces"
    )
    printed = []
    await commit("lost")
    monkeypatch.setattr(output, "lines", rewind)
    assert "log was rewound" in await run("tail", "--after", "19", "--limit", "2", status=1)
    assert len(printed) == 1 and "['lost']" in printed[0]

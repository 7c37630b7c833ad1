"""The commands, on every shared storage."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger import shop
from tests.ledger.shop import AWKWARD, SECRET, open_shop, stock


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


@pytest.mark.parametrize("command", ["info", "export", "verify", "tail", "release"])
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

"""No route or command tells how long a sensitive value is."""

import json
import re
from hashlib import sha256

import trio

import statesman_actors as sa
from statesman_actors._cli import main
from statesman_actors.web import app
from tests.storages import SharedStorage
from tests.web.servers import looking_at, read
from tests.web.test_access import first_page_of_tail

plain, secret = (sa.State("key", str, sensitive=hide) for hide in (False, True))
COMMANDS = "info", "ls key", "get key", "history key --diff", "tail --after 0 --limit 1"


async def all_that_is_shown(storage, length, capsys):
    """The state becomes sensitive with a history, which no follower prunes.

    Times, rates and counters differ from run to run, so they are left out.
    """
    async with sa.open_root("r", [plain], storage.provider()) as root:
        for letter in "abcde":
            await root.handle(plain).set(letter * length)
    async with (
        sa.open_root("r", [secret], storage.provider(read_only=True)) as root,
        looking_at(root) as client,
    ):
        routes = sorted({name.removeprefix("api/") for name in app._READS} - {"rate"})
        shown = [await read(client, route, state="key") | {"statistics": None} for route in routes]
        head = await client.get("api/head?state=key")
        assert head.headers["ETag"].strip('"') in sha256(head.content).hexdigest()
        shown.append(await first_page_of_tail(client, {}))
    async with sa.open_root("r", [secret], storage.provider()) as root:
        await root.prune()
    for line in COMMANDS:
        for form in [], ["--json"]:
            command, *arguments = line.split()
            await trio.to_thread.run_sync(main, [command, storage.location, *arguments, *form])
    await trio.to_thread.run_sync(main, ["erase", storage.location, "key"])
    text = "\n".join([*map(json.dumps, shown), *capsys.readouterr()])
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "", text).splitlines()


async def test_a_short_secret_and_a_long_one_look_the_same(tmp_path, capsys):
    short, long = [
        await all_that_is_shown(SharedStorage(tmp_path / f"{length}.db"), length, capsys)
        for length in (1, 150_000)
    ]
    assert short == long
    assert any("≤ 1.0 MB" in line and "sensitive" in line for line in short)


async def test_a_sensitive_state_that_fills_the_disk_can_be_found(provider):
    async with sa.open_root("r", [secret], provider) as root, looking_at(root) as client:
        assert (await read(client, "states"))["states"][0]["bytes"] == 0
        await root.handle(secret).set("x" * 2_100_000)
        assert (await read(client, "states"))["states"][0]["bytes"] == 4_000_000

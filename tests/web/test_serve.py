"""`statesman-actors serve`, as a real process."""

import contextlib
import re
import signal
import socket
import subprocess
import sys

import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.web.servers import client_for, do, read
from tests.web.shop import SECRET

PROGRAM = "import sys; from statesman_actors._cli import main; sys.exit(main())"


@contextlib.asynccontextmanager
async def served(*arguments):
    line = [sys.executable, "-c", PROGRAM, "serve", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            url = (await trio.to_thread.run_sync(child.stdout.readline)).strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", url), child.stderr.read()
            async with client_for(url) as client:
                yield client
        finally:
            child.send_signal(signal.SIGINT)
            _, errors = await trio.to_thread.run_sync(child.communicate)
    assert (child.returncode, len(errors.splitlines())) == (0, 1), errors


async def test_it_needs_its_token_and_a_loopback_host_and_only_reads(shop, tmp_path):
    path = str(tmp_path / "shop.db")
    async with shop.open(sa.SQLiteProvider(path)), served(path) as client:
        token, port = client.base_url.path.strip("/"), client.base_url.port
        for wrong in (
            "/",
            "/api/states",
            f"/{token[:-1]}/",
            f"/{token}x/",
            "/%C3%A9/",
            f"/x/{token}/",
        ):
            answer = await client.get(client.base_url.join(wrong))
            assert (answer.status_code, token in answer.text) == (403, False)
        for host, status in [
            (f"localhost:{port}", 200),
            (f"rebound.example:{port}", 403),
            ("localhost.example", 403),
            (f"127.0.0.1.example:{port}", 403),
        ]:
            assert (await client.get("", headers={"Host": host})).status_code == status
        assert (await client.post("api/signal", json={"name": "prices"})).status_code == 403
        health = await read(client, "health")
        assert ({p["kind"] for p in health["problems"]}, health["ok"]) == (
            {"stuck", "consumer"},
            False,
        )
        assert SECRET not in str(await read(client, "history", state="shop/token", partition="api"))


async def test_with_operate_it_mends_what_another_process_runs(shop, shared):
    async with shop.open(shared.provider()) as root, served(shared.location, "--operate") as client:
        foreign = {"Origin": "http://localhost:1"}
        answer = await client.post("api/signal", json={"name": "prices"}, headers=foreign)
        assert answer.status_code == 403
        await do(client, "signal", name="prices", partition="tea")
        assert (await root.handle(shop.price, "tea").get()).revision == 3
        for item in (await read(client, "stuck"))["stuck"]:
            await do(client, "discard", id=item["id"])
        assert await root.stuck() == []


async def test_a_taken_port_and_a_missing_store_are_one_line_errors(shop, tmp_path, capsys):
    path = str(tmp_path / "shop.db")
    assert await trio.to_thread.run_sync(main, ["serve", path, "--operate"]) == 1
    assert (list(tmp_path.iterdir()), "does not exist" in capsys.readouterr().err) == ([], True)
    async with shop.open(sa.SQLiteProvider(path), stocked=False):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = str(taken.getsockname()[1])
            line = [sys.executable, "-c", PROGRAM, "serve", path, "--port", port]
            done = await trio.run_process(line, capture_stderr=True, check=False)
    assert re.fullmatch(rf"Error: Port {port} cannot be used: .*\n", done.stderr.decode())

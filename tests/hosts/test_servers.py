"""The hosts that people use, each in processes of its own."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import pages
from tests.hosts.servers import APPS, eventually, serving, source_of_rates


@pytest.fixture
def manual(tmp_path):
    """A folder with the manual's FastAPI program."""
    blocks = pages.tokens(pages.REPOSITORY / "docs" / "hosts.md")
    (program,) = (b.content for b in blocks if pages.is_block(b, "py") and "FastAPI(" in b.content)
    (tmp_path / "app.py").write_text(program, encoding="utf-8")
    return tmp_path


def events(response):
    return (int(line.removeprefix("data: ")) for line in response.iter_lines() if line)


def subscribers(workers):
    return sum(client.get("/worker").json()["subscribers"] for client in workers.values())


def post_together(server, workers, path):
    """Sixty calls from six threads, with at least one thread for each worker."""
    clients = [*workers.values(), *(server.client() for _ in range(4))]
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda client: [client.post(path).json() for _ in range(10)], clients)
        return sorted(answer for some in answers for answer in some)


@pytest.mark.parametrize(("loop", "stop"), [("asyncio", "SIGINT"), ("uvloop", "SIGTERM")])
def test_the_manuals_program_serves_from_two_workers(manual, loop, stop):
    with serving("uvicorn", "bank", manual, "--loop", loop, STREAM_SECONDS="600") as server:
        workers = server.workers()
        assert post_together(server, workers, "/accounts/a?amount=1") == list(range(1, 61))
        assert [client.get("/euro").json() for client in workers.values()] == [1.08] * 2
        with server.client().stream("GET", "/accounts/a/events") as response:
            assert next(balances := events(response)) == 60
            for client in workers.values():
                assert client.post("/accounts/a?amount=5").json() == next(balances)
            assert subscribers(workers) == 1
        eventually(lambda: subscribers(workers) == 0)
        assert server.stop(signal.Signals[stop]).count("Application shutdown complete") == 2


def test_the_manuals_program_shuts_down_with_a_stream_open(manual):
    with serving("uvicorn", "bank", manual, STREAM_SECONDS="2") as server:
        server.workers()
        with server.client().stream("GET", "/accounts/a/events") as response:
            assert next(balances := events(response)) == 0
            assert server.stop().count("Application shutdown complete") == 2
            assert list(balances) == []


def test_a_loader_uses_a_client_that_runs_only_on_asyncio(tmp_path):
    with (
        source_of_rates() as source,
        serving("uvicorn", "rates", tmp_path, SOURCE=source.url) as server,
    ):
        first, second = server.workers().values()
        assert [client.get("/rates/EUR").json() for client in (first, second)] == [1.08] * 2
        assert source.asked == ["/EUR"]
        assert first.get("/faults/silent").json() == "TooSlowError"
        assert "/silent" not in source.asked or source.abandoned.wait(60)
        server.stop(expected="the loader timed out")


def test_flask_on_gunicorn_shares_a_portal_among_its_threads(tmp_path):
    def has_noticed():
        """A WSGI server learns that a client has left only when it next writes to it."""
        server.client().post("/visits/home")
        return subscribers(workers) == 0

    with serving("gunicorn", "visits", tmp_path) as server:
        workers = server.workers()
        assert post_together(server, workers, "/visits/home") == list(range(1, 61))
        with server.client().stream("GET", "/visits/home/events") as response:
            assert next(counts := events(response)) == 60
            for client in workers.values():
                assert client.post("/visits/home").json() == next(counts)
            assert subscribers(workers) == 1
        eventually(has_noticed)
        server.hang_up()  # gunicorn would wait for idle connections
        server.stop()
    assert {int(path.suffix[1:]) for path in tmp_path.glob("closed.*")} == set(workers)


def test_pytest_asyncio_opens_a_root_in_a_fixture_and_settles_it(tmp_path):
    (tmp_path / "test_app.py").write_text((APPS / "with_pytest_asyncio.py").read_text())
    settings = "[pytest]\nfilterwarnings = error\nasyncio_default_fixture_loop_scope = function\n"
    (tmp_path / "pytest.ini").write_text(settings)
    variables = {"PYTHONPATH": str(pages.REPOSITORY), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "pytest_asyncio.plugin", "--basetemp", "temp"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "") and "3 passed" in done.stdout, done.stdout

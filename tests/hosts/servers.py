"""Real web servers with two workers, and a source for their loaders, all on loopback."""

import contextlib
import http.server
import os
import re
import signal
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx

from tests.pages import REPOSITORY

APPS = Path(__file__).parent / "apps"
_COMMANDS = {
    "uvicorn": "--host 127.0.0.1 --port 0 --no-access-log --timeout-keep-alive 60"
    " --timeout-worker-healthcheck 60",
    "gunicorn": "--bind 127.0.0.1:0 --threads 4 --keep-alive 60 --no-control-socket",
}
# Uvicorn's parent process never closes its listening socket, which Python reports from `sys`.
_WARNINGS = "default::ResourceWarning", "ignore:unclosed <socket:ResourceWarning:sys"
_PATIENCE = 60
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, and quicker to make than the default


def eventually(condition):
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, process, log, clients):
        self._process, self._log, self._clients = process, log, clients
        self.url = eventually(self._announced)[0]

    def _announced(self):
        assert self._process.poll() is None, self._log.read_text()
        return re.search(r"http://127\.0\.0\.1:\d+(?=\s)", self._log.read_text())

    def client(self):
        client = httpx.Client(base_url=self.url, timeout=_PATIENCE, trust_env=False, verify=_TLS)
        return self._clients.enter_context(client)

    def workers(self):
        """A client for each worker's pid. Its connection keeps it with that worker."""

        def found_both():
            client = self.client()
            with contextlib.suppress(httpx.ConnectError):  # uvicorn listens only once it is ready
                if found.setdefault(client.get("/worker").json()["pid"], client) is not client:
                    client.close()
            return len(found) == 2

        found = {}
        eventually(found_both)
        return found

    def hang_up(self):
        self._clients.close()

    def stop(self, number=signal.SIGTERM, expected="INFO"):
        """It must end by itself, and log nothing but information and what is expected."""
        self._process.send_signal(number)
        code, log = self._process.wait(_PATIENCE), self._log.read_text()
        lines = [line for line in log.splitlines() if "INFO" not in line and expected not in line]
        assert (code, lines) == (0, []), log
        return log


@contextlib.contextmanager
def serving(program, app, folder, *options, **variables):
    command = [sys.executable, "-m", program, *_COMMANDS[program].split(), "--workers", "2"]
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [folder, APPS, REPOSITORY]))
    variables["PYTHONWARNINGS"] = ",".join(_WARNINGS)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context((log := folder / "server.log").open("w"))
        process = subprocess.Popen(
            [*command, *options, f"{app}:app"],
            cwd=folder,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield Server(process, log, stack.enter_context(contextlib.ExitStack()))
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


class _Rates(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/silent":
            self.rfile.read()  # until the client hangs up
            self.server.abandoned.set()
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"1.08")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def source_of_rates():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Rates) as source:
        source.asked, source.abandoned = [], threading.Event()
        source.url = f"http://127.0.0.1:{source.server_port}"
        (thread := threading.Thread(target=source.serve_forever, args=(0.02,))).start()
        try:
            yield source
        finally:
            source.shutdown()
            thread.join()

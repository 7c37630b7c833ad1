"""A throwaway PostgreSQL cluster made from the installed binaries, and fresh schemas in one."""

import atexit
import base64
import contextlib
import functools
import hashlib
import hmac
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.folders import in_memory

# Waits for its input to close, which happens however the process that owns the cluster ends.
_JANITOR = 'read _; "$0" stop --pgdata "$1/data" --mode immediate; rm -rf "$1"'

# Each session is a new process, and faulting its heap in page by page is about a tenth of its work.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16000000"}

_PASSWORD = secrets.token_hex(12)


def binaries():
    """The folder of the newest installed server, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = max(debian, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return found and Path(found).resolve().parent


def free_port():
    """One below those that the system gives to clients, which could take it before a server."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def unprivileged():
    """Arguments for `subprocess` that leave root, as whom no PostgreSQL program runs."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def server_folder(parent=None):
    """A new folder that belongs to the `unprivileged` user."""
    folder, user = Path(tempfile.mkdtemp(prefix="statesman-postgres-", dir=parent)), unprivileged()
    if user:
        os.chown(folder, user["user"], user["group"])
    return folder


def with_parameters(conninfo, **changes):
    """A `postgresql://` URL like `conninfo`, with those libpq parameters replaced."""
    rest = conninfo_to_dict(conninfo) | changes

    def part(key, prefix=""):
        return prefix + quote(str(rest.pop(key)), safe="") if key in rest else ""

    login = part("user") + part("password", ":")
    place = f"{login and login + '@'}{part('host')}{part('port', ':')}/{part('dbname')}"
    return f"postgresql://{place}?{urlencode(rest, quote_via=quote)}".rstrip("?")


def sql(conninfo, statement, parameters=None):
    """Run one statement on a connection of its own, and return its rows."""
    with psycopg.connect(conninfo, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


def _quick_verifier(password):
    """A SCRAM secret of one round. The usual 4,096 are nearly half of the cost of connecting."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = salt, stored, hmac.digest(salted, b"Server Key", "sha256")
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


class Cluster:
    """A server on loopback, running inside `with`. `url` logs in to it.

    With `durable=False` it never syncs, so it survives its own crashes but not the machine's.
    With `standby_of` it is a streaming replica of that cluster. Other keywords are server settings.
    """

    def __init__(self, *, durable=True, standby_of=None, **settings):
        self._binaries = binaries()
        if self._binaries is None:
            raise FileNotFoundError("PostgreSQL's initdb is not installed")
        self.port = free_port()
        self.password = standby_of.password if standby_of else _PASSWORD
        self._primary = standby_of
        self.url = f"postgresql://statesman:{self.password}@127.0.0.1:{self.port}/postgres"
        self._durable = durable
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if durable else "off",
            "synchronous_commit": "on",
            **settings,
        }

    def __enter__(self):
        self._make_folder()
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._janitor.communicate(b"\n")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.log)

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash: the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def back_up(self):
        """Copy the data folder of the running server, for `restore`."""
        self._base_backup(self.url, self.folder / "backup")

    def restore(self):
        """Stop, put the copy in the place of the data folder, and start."""
        self.stop("immediate")
        shutil.rmtree(self.data)
        (self.folder / "backup").rename(self.data)
        self.start()

    def _make_folder(self):
        self.folder = server_folder(None if self._durable else in_memory())
        self.data, self.log = self.folder / "data", self.folder / "log"
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self._binaries / "pg_ctl", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            **unprivileged(),
        )

    @classmethod
    @functools.cache
    def _template(cls):
        """A data folder to copy, which takes a tenth of the time that `initdb` does."""
        cluster = cls(durable=False)
        cluster._make_folder()
        atexit.register(cluster.__exit__)
        cluster._initialize()
        return cluster.data

    def _create(self):
        if self._primary:
            self._base_backup(self._primary.url, self.data, "--write-recovery-conf")
        elif self._durable:
            self._initialize()
        else:
            subprocess.run(["cp", "-Rp", self._template(), self.data], check=True)
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())

    def _base_backup(self, url, data, *options):
        self._run(
            "pg_basebackup", "--dbname", url, "--checkpoint=fast", "--no-sync", *options, data=data
        )

    def _initialize(self):
        password = self.folder / "password"
        password.write_text(self.password if self._durable else _quick_verifier(self.password))
        password.chmod(0o644)
        self._run(
            "initdb",
            *("--username=statesman", f"--pwfile={password}", "--auth=scram-sha-256"),
            *("--encoding=UTF8", "--no-locale", *([] if self._durable else ["--no-sync"])),
        )

    def _run(self, program, *arguments, data=None):
        done = subprocess.run(
            [self._binaries / program, *arguments, "--pgdata", data or self.data],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd="/",
            env=None if self._durable else _HUGE_PAGES | os.environ,
            **unprivileged(),
        )
        if done.returncode:
            log = self.log.read_text()[-2000:] if self.log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}{log}")


class Schemas:
    """Hands out empty schemas of one database."""

    def __init__(self, conninfo):
        self._conninfo = conninfo
        self._admin = psycopg.connect(conninfo, autocommit=True)
        self._admin.execute("SET lock_timeout = '10s'")

    @contextlib.contextmanager
    def fresh(self):
        """The URL of a new schema, which is dropped afterwards."""
        name = f"statesman_test_{secrets.token_hex(6)}"
        options = conninfo_to_dict(self._conninfo).get("options", "")
        self._admin.execute(f"CREATE SCHEMA {name}")
        try:
            yield with_parameters(self._conninfo, options=f"{options} -csearch_path={name}".strip())
        finally:
            self._admin.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")

    def close(self):
        self._admin.close()

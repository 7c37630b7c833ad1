"""A loopback proxy in front of the tests' PostgreSQL server, which notes and spoils traffic."""

import contextlib
import re
import socket
import threading

from psycopg.conninfo import conninfo_to_dict

from tests.postgres_cluster import with_parameters


class Proxy:
    """`url` leads through it. `flights` lists the SQL that clients sent, a list for each Sync."""

    def __init__(self, conninfo):
        self._upstream = conninfo_to_dict(conninfo)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self._sockets, self._threads, self._mutes = [], [], []
        self._closed = False
        self._trap = None
        self.url = with_parameters(
            conninfo,
            host="127.0.0.1",
            port=self._listener.getsockname()[1],
            sslmode="disable",
            gssencmode="disable",
        )
        self.flights = []
        self.sprung = threading.Event()
        self.late_delivery = threading.Event()
        self.silent = False
        """While set, it accepts connections and data, and passes nothing on."""
        self.refusing = False

    def __enter__(self):
        self._spawn(self._accept)
        return self

    def __exit__(self, *_):
        self._closed = True
        self.late_delivery.set()
        self._threads[0].join()
        self.cut_all()
        for thread in self._threads:
            thread.join()
        for end in [self._listener, *self._sockets]:
            end.close()

    def cut_at(self, text, fate, *, then_refuse=False):
        """Cut the client off at its next statement that holds the words `text`.

        That statement is "dropped", or "delivered" at once, or "delayed" until `late_delivery`.
        With "unanswered" it is delivered, and the client is left connected to silence.
        With "halved" only its first half is delivered, as if the client had been paused.
        """
        self.sprung.clear()
        self._trap = re.compile(rf"\b{re.escape(text)}\b"), fate, then_refuse

    def cut_all(self):
        _cut(*self._sockets)

    def lead_to(self, conninfo):
        """Send new connections to another server."""
        self._upstream = conninfo_to_dict(conninfo)

    def mute_all(self):
        """Leave the present connections half-open. New ones work."""
        for muted in self._mutes:
            muted.set()

    def _spawn(self, function, *arguments):
        thread = threading.Thread(target=function, args=arguments, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _accept(self):
        while not self._closed:
            with contextlib.suppress(TimeoutError):
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                server, muted = self._connect(), threading.Event()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += client, server
                self._mutes.append(muted)
                self._spawn(self._ask, client, server, muted)
                self._spawn(self._answer, client, server, muted)

    def _connect(self):
        host, port = self._upstream["host"], self._upstream.get("port", 5432)
        if host.startswith("/"):
            server = socket.socket(socket.AF_UNIX)
            server.connect(f"{host}/.s.PGSQL.{port}")
            return server
        server = socket.create_connection((host, port))
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server

    def _answer(self, client, server, muted):
        with contextlib.suppress(OSError):
            while data := server.recv(65536):
                if not (self.silent or muted.is_set()):
                    client.sendall(data)
        if not self.silent:
            _cut(client)

    def _ask(self, client, server, muted):
        with contextlib.suppress(OSError):
            for data, flight in _flights(client):
                if flight:
                    self.flights.append(flight)
                if self._trap and any(self._trap[0].search(statement) for statement in flight):
                    self._spring(client, server, muted, data)
                elif not self.silent:
                    server.sendall(data)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_WR)

    def _spring(self, client, server, muted, data):
        (_, fate, self.refusing), self._trap = self._trap, None
        muted.set()
        if fate == "halved":
            server.sendall(data[: len(data) // 2])
            self.sprung.set()
            self.late_delivery.wait()
            raise ConnectionAbortedError
        if fate != "unanswered":
            _cut(client)
        self.sprung.set()
        if fate == "delayed":
            self.late_delivery.wait()
        if fate != "dropped":
            server.sendall(data)


def _cut(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _flights(client):
    """What the client sends, in the runs that a server answers, each with the SQL that it runs."""
    with client.makefile("rb") as stream:
        size = stream.read(4)  # the start-up message has no kind
        yield size + stream.read(max(int.from_bytes(size) - 4, 0)), []
        prepared, data, flight = {}, b"", []
        while len(header := stream.read(5)) == 5:
            kind, body = header[:1], stream.read(int.from_bytes(header[1:]) - 4)
            data += header + body
            if kind == b"P":
                name, text, _ = body.split(b"\0", 2)
                prepared[name] = text.decode().rpartition("*/ ")[2]
            elif kind == b"B":
                flight.append(prepared[body.split(b"\0", 2)[1]])
            elif kind not in b"DE":
                yield data, flight
                data, flight = b"", []

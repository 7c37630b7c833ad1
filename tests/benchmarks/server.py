"""The benchmarks' PostgreSQL server, started on first use, and a slower way to reach it."""

import atexit
import contextlib
import functools
import multiprocessing
import queue
import socket
import threading
import time

from psycopg.conninfo import conninfo_to_dict

from tests.postgres_cluster import Cluster, Schemas, with_parameters

_running = contextlib.ExitStack()
atexit.register(_running.close)


@functools.cache
def url():
    return _running.enter_context(Cluster(durable=True)).url


@functools.cache
def _schemas():
    return _running.enter_context(contextlib.closing(Schemas(url())))


def schema():
    return _schemas().fresh()


@contextlib.contextmanager
def delayed(location, round_trip):
    """The same server through a loopback relay that adds at least `round_trip` seconds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = listener, int(conninfo_to_dict(location)["port"]), round_trip / 2
        relay = multiprocessing.get_context("spawn").Process(target=_relay, args=arguments)
        relay.start()
        try:
            yield with_parameters(location, port=listener.getsockname()[1])
        finally:
            relay.kill()
            relay.join()


def _relay(listener, port, delay):
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for source, target in (ends, ends[::-1]):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line = queue.SimpleQueue()
            threading.Thread(target=_receive, args=(source, line, delay), daemon=True).start()
            threading.Thread(target=_deliver, args=(target, line), daemon=True).start()


def _receive(source, line, delay):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            line.put((time.perf_counter() + delay, data))
    line.put(None)


def _deliver(target, line):
    with contextlib.suppress(OSError):
        for due, data in iter(line.get, None):
            time.sleep(max(0, due - time.perf_counter()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)

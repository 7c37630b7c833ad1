"""One seed of one fuzzer."""

import contextlib

import trio
from trio.testing import MockClock

from tests.storages import MemoryStorage

from . import exports, requests

FUZZERS = {"exports": exports, "requests": requests}


def in_memory():
    return contextlib.nullcontext(MemoryStorage())


def fuzz(name, seed, fresh):
    """Each `with fresh()` gives empty storage. Returns how many cases had each outcome."""
    if name == "exports":
        exports.prepare()  # it has Trio runs of its own
    return trio.run(FUZZERS[name].run, seed, fresh, clock=MockClock(rate=1))

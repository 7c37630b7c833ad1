"""Timing, alternating rounds, and Markdown tables."""

import gc
import statistics
import threading
import time
from collections.abc import Callable

import attrs
import trio


@attrs.define
class Effort:
    seconds: float = 1.0  # for which one trial runs
    rounds: int = 5
    scale: float = 1.0  # of the large data sets

    def sized(self, count):
        return max(100, int(count * self.scale))


effort = Effort()


@attrs.frozen
class Race:
    """A trial of ours against the best of some peers'. A trial returns operations a second."""

    title: str
    ours: Callable
    peers: dict
    target: float | None = None


def medians(trials):
    """Run each trial once a round, so that drift in the machine hits all alike."""
    rates = {trial: [] for trial in trials}
    for _ in range(effort.rounds):
        for trial, found in rates.items():
            gc.collect()
            found.append(trial())
    return {trial: statistics.median(found) for trial, found in rates.items()}


def race(title, races):
    rate = medians([trial for each in races for trial in (each.ours, *each.peers.values())])
    rows = []
    for each in races:
        name, peer = max(each.peers.items(), key=lambda item: rate[item[1]])
        ratio = rate[each.ours] / rate[peer]
        met = "" if each.target is None else f"{each.target:g}x{', missed' * (ratio < each.target)}"
        rows.append([each.title, rate[each.ours], name, rate[peer], f"{ratio:.2f}x", met])
    table(title, ["Work", "Per second", "Against", "Per second", "Ratio", "Target"], rows)


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (number(cell) if isinstance(cell, int | float) else cell for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def number(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def trial(function, *arguments, **options):
    """A trial that runs an async function under Trio."""
    return lambda: trio.run(lambda: function(*arguments, **options))


async def in_tasks(operations, latencies=None):
    """Await each operation over and over in a task of its own. Returns calls a second."""
    clock, done = time.perf_counter, 0

    async def repeat(operation):
        nonlocal done
        ended = 0
        while ended < deadline:
            started = clock()
            await operation()
            ended, done = clock(), done + 1
            if latencies is not None:
                latencies.append(ended - started)

    start = clock()
    deadline = start + effort.seconds
    async with trio.open_nursery() as nursery:
        for operation in operations:
            nursery.start_soon(repeat, operation)
    return done / (clock() - start)


def in_threads(operations):
    """Call each operation over and over in a thread of its own. Returns calls a second."""
    clock, counts = time.perf_counter, []

    def repeat(operation):
        done = 0
        while clock() < deadline:
            operation()
            done += 1
        counts.append(done)

    threads = [threading.Thread(target=repeat, args=[operation]) for operation in operations]
    start = clock()
    deadline = start + effort.seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(counts) == len(threads), "a peer's thread failed"
    return sum(counts) / (clock() - start)


async def timed(awaitable):
    start = time.perf_counter()
    await awaitable
    return time.perf_counter() - start


def percentile(latencies, share):
    return sorted(latencies)[min(len(latencies) - 1, int(len(latencies) * share))]

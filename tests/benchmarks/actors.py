"""Messages and effects against the best peers, and what waiting ones cost."""

import resource
import time
from functools import partial

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.benchmarks import actor_peers
from tests.benchmarks.bank import account, empty_root, empty_storage, name, on_storage, update_rate
from tests.benchmarks.harness import Race, effort, race, trial
from tests.benchmarks.peers import threaded

WIDTH = actor_peers.WIDTH


@attrs.frozen
class Ball:
    back_to: str


@attrs.frozen
class Call:
    seconds: float = 0


@attrs.frozen
class Answered:
    again: bool


def hit(hits, ball, ctx):
    return sa.Step(hits + 1, send=[sa.Send(player, ball.back_to, Ball(ctx.partition))])


async def call(effect, ctx):
    if effect.seconds:
        await trio.sleep(effect.seconds)
    return Answered(again=not effect.seconds)


def answered(calls, command):
    return sa.Step(calls + 1, effects=[Call()] if command.again else [])


player = sa.State("player", int, partitioned=True, initial=0, reducers={Ball: hit})
caller = sa.State(
    "caller",
    int,
    partitioned=True,
    initial=0,
    reducers={Call: lambda calls, effect: sa.Step(calls, effects=[effect]), Answered: answered},
    effects={Call: call},
)


async def _stored_rate(root, state, names):
    """How fast the sum of the stored values grows."""

    async def total():
        return sum(snapshot.value for snapshot in (await root.get_many(state, names)).values())

    before, started = await total(), time.perf_counter()
    await trio.sleep(effort.seconds)
    return (await total() - before) / (time.perf_counter() - started)


async def _serve(root):
    await root.dispatch_many(player, [(f"a{n}", Ball(f"b{n}")) for n in range(WIDTH)])


async def _hop_rate(root):
    return await _stored_rate(root, player, [f"{side}{n}" for side in "ab" for n in range(WIDTH)])


async def hops(kind):
    async with empty_root(kind, [player]) as root:
        await _serve(root)
        return await _hop_rate(root)


async def effects(kind, partitions=WIDTH):
    names = [name(n) for n in range(partitions)]
    async with empty_root(kind, [caller]) as root:
        await root.dispatch_many(caller, [(each, Call()) for each in names])
        return await _stored_rate(root, caller, names)


async def slow_effects():
    async with empty_root("sqlite", [caller]) as root:
        started = time.perf_counter()
        await root.dispatch_many(caller, [(name(n), Call(2)) for n in range(100)])
        await settle(root)
        return time.perf_counter() - started


def actors():
    with actor_peers.redis_server() as port:
        redis = {
            f"Redis streams, {WIDTH} tasks": lambda: actor_peers.redis_hops_in_tasks(port),
            f"Redis streams, {WIDTH} threads": lambda: actor_peers.redis_hops_in_threads(port),
        }
        dbos = threaded("DBOS on SQLite", actor_peers.dbos_workflows, "sqlite")
        dbos |= threaded("DBOS on PostgreSQL", actor_peers.dbos_workflows, "postgres")
        races = [
            Race(f"Messages, {WIDTH} pairs of actors", trial(hops, "sqlite"), redis, 2),
            Race(f"Effects, {WIDTH} partitions", trial(effects, "sqlite"), dbos, 20),
        ]
        race("Messages and effects on SQLite, against peers", races)
    print(f"\n100 effects of 2 s each took {trio.run(slow_effects):.2f} s.")


async def _send_later(root, count):
    """Returns by how many megabytes the peak of memory grew."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for start in range(0, count, 1000):
        later = [sa.Send(player, name(start + n), Ball(""), after=3600) for n in range(1000)]
        await root.handle(player, "sender").update(lambda v, s=later: sa.Step(v, send=s))
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def waiting():
    count, on = effort.sized(1_000_000), partial(on_storage, states=[account, player])
    with empty_storage("sqlite") as full, empty_storage("sqlite") as empty:

        def compare(title, *work):
            peers = {"none waiting": trial(on, empty, *work)}
            heading = f"{title} beside {count:,} delayed messages, on SQLite"
            race(heading, [Race(title, trial(on, full, *work), peers, 0.8)])

        grown = trio.run(on, full, _send_later, count)
        compare("Updates", update_rate, 256, 256)
        for storage in full, empty:  # once: a rally goes on whenever its storage is open
            trio.run(on, storage, _serve)
        compare("Messages", _hop_rate)
    print(f"\nSending them raised the peak of memory by {grown:.1f} MB.")

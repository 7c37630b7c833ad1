"""Asking a root's parts what is failing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import trio

from .._ledger.lags import Lag, Lags
from .._model.errors import SchemaError, StatesmanError
from .._model.events import ConsumerLag, FailingLoads, Health, Problem
from .._model.records import Address, describe
from .._model.snapshots import Undecodable
from .._model.times import micros, to_datetime
from ..providers.protocol import Damaged, sound_heads
from .changes.tail import Tail
from .derived.evaluator import Evaluator
from .heads import HeadChecker
from .lifetime import Lifetime
from .loads.outages import Outage, Outages
from .mail.mail import Mail
from .pauses import Pauses
from .states import States
from .storage import Storage
from .upkeep.indexes import Indexes
from .upkeep.timers import Timers

_TIMEOUT = 5
_SLOW_COMPUTE = 60  # seconds


class HealthChecker:
    def __init__(
        self,
        timers: Timers,
        indexes: Indexes,
        mail: Mail,
        evaluator: Evaluator,
        tail: Tail,
        outages: Outages,
        pauses: Pauses[str],
        checker: HeadChecker,
        states: States,
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._timers, self._outages, self._checker, self._states = timers, outages, checker, states
        self._storage, self._lifetime, self._now = storage, lifetime, now
        self._tail, self._mail, self._indexes, self._pauses = tail, mail, indexes, pauses
        self._evaluator, self.lags = evaluator, Lags(lifetime.name)

    async def check(self, *, may_write: bool = True) -> Health:
        storage = self._storage
        lags: dict[str, Lag] = {}
        work: list[Problem] = []
        trouble: str | None = f"{storage.provider!r} gave no answer within {_TIMEOUT} s"
        with trio.move_on_after(_TIMEOUT):
            try:
                lags = await self.lags.read(storage.read_at_tip, lambda _, found: found)
                work = await self._mail.problems()
                await self._forget_mended()
                await self._forget_repaired()
                trouble = None
                if may_write and storage.ledger.write_trouble is not None:
                    await self._try_a_write()
            except StatesmanError as error:
                trouble = str(error)
        now = self._now()
        consumers = tuple(lag.report(name, now) for name, lag in lags.items())
        work = [*failing_consumers(consumers), *work]
        problems = *self._storage_problems(), *self._state_problems(), *work
        writer_ok = storage.ledger.writable or storage.provider.read_only
        return Health(trouble, writer_ok, tuple(self._failing_loads()), consumers, problems)

    async def _try_a_write(self) -> None:
        """Test storage with a write, since an unhealthy service may be sent no real ones.

        A write cannot be cancelled once storage has it, so it runs in a task of its own.
        """
        done = trio.Event()

        async def rehearse() -> None:
            try:
                with trio.move_on_after(_TIMEOUT), contextlib.suppress(StatesmanError):
                    await self._storage.rehearse()
            finally:
                done.set()

        self._lifetime.check_open()
        self._lifetime.spawn(f"{self._lifetime.name} health", rehearse)
        await done.wait()

    async def _forget_mended(self) -> None:
        """An undecodable record is a problem only while it is a head that a handle can read."""
        noted = {}
        for state in self._states:
            for address in list(state.undecodable.found):
                try:
                    noted[state.stored_partition(address[2])] = state
                except SchemaError:
                    state.undecodable.forget(address)
        if noted:
            await self._checker.check_sound(noted)
        for partition, state in noted.items():
            if not isinstance(partition.head.stored()._cause, Undecodable):
                state.undecodable.forget(partition.address)

    async def _forget_repaired(self) -> None:
        """A repair of a row is no commit, so only reading it again shows it."""
        if self._tail.blocked is not None:
            with contextlib.suppress(Damaged):
                await self._tail.page(self._tail.blocked[0])
        if noted := list(self._storage.damaged):
            damaged: dict[Address, Damaged] = {}
            await self._storage.read(lambda tx: sound_heads(tx, [(a, 0) for a in noted], damaged))
            for address in noted:
                if address not in damaged:
                    self._storage.forget_damage(address)

    def _storage_problems(self) -> Iterator[Problem]:
        ledger, subject = self._storage.ledger, repr(self._storage.provider)
        if (trouble := ledger.rewound) is not None:
            yield Problem("rewound", subject, str(trouble.error), to_datetime(trouble.since))
        elif (trouble := ledger.write_trouble) is not None:
            yield Problem("writes", subject, str(trouble.error), to_datetime(trouble.since))
        for error, seconds in () if self._lifetime.closed else ledger.provider.setbacks():
            yield Problem("upkeep", subject, str(error), to_datetime(self._now() - micros(seconds)))

    def _state_problems(self) -> Iterator[Problem]:
        for subject, retry in self._timers.failing():
            yield Problem("timer", subject, retry.error, to_datetime(retry.since))
        for subject, (error, since) in self._indexes.failing():
            yield Problem("index", subject, str(error), to_datetime(since))
        for node, since in self._evaluator.running():
            if self._now() - since > micros(_SLOW_COMPUTE):
                slow = f"compute has not returned in {_SLOW_COMPUTE} s"
                yield Problem("derived", describe(node.address), slow, to_datetime(since))
        for state in self._states:
            subject = f"{self._lifetime.name}:{state.path}"
            yield from self._pauses.problem(state.path, subject, "The loader", self._now())
            for address, oldest in islice(state.undecodable.found.items(), 1):
                yield Problem("schema", describe(address), oldest.error, to_datetime(oldest.since))
        for address, (error, since) in self._storage.damaged.items():
            yield Problem("damaged", describe(address), str(error), to_datetime(since))
        if self._tail.blocked is not None:
            error, since = self._tail.blocked[1]
            yield Problem("damaged", self._lifetime.name, str(error), to_datetime(since))

    def _failing_loads(self) -> Iterator[FailingLoads]:
        by_path: dict[str, list[Outage]] = {}
        for partition, outage in self._outages.current():
            by_path.setdefault(partition.state.path, []).append(outage)
        for path, outages in sorted(by_path.items()):
            first = min(outages, key=lambda outage: outage.since)
            yield FailingLoads(path, len(outages), to_datetime(first.since), first.error_type)


def failing_consumers(consumers: Iterable[ConsumerLag]) -> Iterator[Problem]:
    for consumer in consumers:
        if consumer.error is not None and consumer.failing_since is not None:
            yield Problem("consumer", consumer.name, consumer.error, consumer.failing_since)

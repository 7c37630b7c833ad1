"""The one place that builds the parts of a root and wires them together.

Only the public objects, `Root` and `Handle`, refer to the supervisor. Each part is given just the
parts that it calls, and those lie below it. What it has to tell a part above, it announces.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import trio

from .._ledger.ledger import Ledger
from .._model.derived import Derived
from .._model.errors import StatesmanError
from .._model.events import Instrument, Statistics
from .._model.manifest import Manifest
from .actors.actor import Actor
from .actors.directory import Directory
from .actors.mailbox import Mailbox
from .bulk import Bulk
from .changes.audience import Audiences
from .changes.consumers import Consumers
from .changes.tail import Tail
from .commits.committer import Committed, Committer
from .derived.evaluator import Evaluator
from .derived.followers import Followers
from .derived.nodes import Nodes
from .derived.readers import Readers
from .derived.view import Sources
from .finding import Finder
from .heads import HeadChecker
from .health import HealthChecker
from .lifetime import Lifetime
from .loads.edits import Edits
from .loads.fetch import Fetcher, NewContext
from .loads.load import Reason
from .loads.outages import Outages
from .loads.runner import LoadRunner
from .loads.scheduler import LoadScheduler
from .loads.unrepeatable import UnrepeatableRunner
from .loads.waiters import Waiters
from .mail import effects
from .mail.census import Census
from .mail.courier import Applier
from .mail.mail import Mail
from .mail.sending import Sender
from .partition import Partition
from .past import PastReader
from .rewrites import Rewrites
from .states import States
from .storage import Storage
from .telemetry import Telemetry
from .tracing import Tracing
from .upkeep.expiry import Expiry
from .upkeep.indexes import Indexes, StateIndexes
from .upkeep.periodic import PeriodicLoads
from .upkeep.pruner import Pruner
from .upkeep.timers import StateTimers, Timers
from .waiting import checkpoint, protected
from .writes.groups import Groups
from .writes.outbox import Outbox
from .writes.transactor import Transactor
from .writes.writer import Writer


class Settings(NamedTuple):
    idle_timeout: float
    max_active: int
    mailbox_size: int
    idempotency_window: int
    instruments: Sequence[Instrument]


class Supervisor:
    def __init__(
        self,
        manifest: Manifest,
        derived: Sequence[Derived[Any]],
        ledger: Ledger,
        settings: Settings,
        now: Callable[[], int],
        new_context: NewContext,
        new_effect_context: effects.NewContext,
    ) -> None:
        name, window = manifest.name, settings.idempotency_window
        self.manifest, self.now = manifest, now
        tracing = Tracing.of(name, settings.instruments)
        self.lifetime = lifetime = Lifetime(name, tracing)
        self.host = lifetime.host
        self.states = states = States(manifest, ledger.registered[name], now)
        self.telemetry = telemetry = Telemetry(name, settings.instruments, now)
        self.storage = storage = Storage(ledger, lifetime, telemetry)
        self.checker = checker = HeadChecker(storage, lifetime, telemetry)
        self._committer = committer = Committer(storage, lifetime, telemetry, now)
        self.audiences = audiences = Audiences()

        def new_actor(partition: Partition) -> Actor:
            return Actor(partition, Mailbox(settings.mailbox_size), committer, checker, lifetime)

        self.directory = directory = Directory(
            new_actor, lifetime, telemetry, settings.idle_timeout, settings.max_active
        )

        outages, watched = Outages(telemetry), audiences.watched
        self._fetcher = fetcher = Fetcher(new_context, telemetry, tracing, now)
        for_runners = checker, directory, storage, fetcher, outages, watched, now, lifetime
        self._unrepeatable = UnrepeatableRunner(*for_runners, telemetry)
        for_loads = fetcher, directory, committer, checker, storage, lifetime, telemetry
        self._scheduler = scheduler = LoadScheduler(
            LoadRunner(*for_runners), self._unrepeatable, *for_loads, watched
        )
        self.waiters = waiters = Waiters(scheduler, checker, storage, outages, now)

        new_edit = Edits(scheduler, waiters, self._unrepeatable, checker, storage, now).new
        outbox = Outbox(name, states, tracing)
        self.writer = writer = Writer(directory, storage, lifetime, new_edit, outbox, window)
        self._groups = groups = Groups(directory, committer, checker, lifetime)
        self.transactor = Transactor(
            groups, checker, storage, lifetime, new_edit, outbox, now, window
        )

        self.sender = Sender(outbox, committer, storage, lifetime, now, window)
        applier = Applier(writer, directory, new_edit, outbox, telemetry)
        self.mail = Mail(
            states, new_effect_context, applier, committer, storage, lifetime, telemetry
        )

        self._census = Census(name, states, storage, tracing, now) if tracing else None

        values = {state.path: state.values for state in states}
        self.tail = tail = Tail(checker, storage, lifetime, values, audiences)
        paths = frozenset(values)
        self.consumers = Consumers(paths, tail, committer, checker, storage, lifetime, now)
        timers = {
            state.path: StateTimers(state, writer, storage, lifetime, telemetry, now)
            for state in states
            if state.state._timers and not storage.provider.read_only
        }
        self._timers = Timers(timers, lifetime)
        self._expiry = expiry = Expiry(name, states, storage, telemetry, now)
        indexed = {
            state.path: StateIndexes(name, state, storage, now)
            for state in states
            if (state.state.indexes or state.path in ledger.registered[name].indexed)
            and not storage.provider.read_only
        }
        self._indexes = indexes = Indexes(indexed, lifetime)
        self.finder = Finder(indexes, storage, lifetime, now)
        self.pruner = Pruner(
            name, states, expiry, checker, storage, lambda: tail.subscribers > 0, now
        )

        self.nodes = nodes = Nodes(name, derived, settings.idle_timeout, settings.max_active)
        sources = Sources(checker, waiters, directory, storage, now, lambda: tail.erasures)
        self._evaluator = evaluator = Evaluator(nodes, states, sources, telemetry.failures)
        self.derived_readers = Readers(
            nodes, evaluator, checker, scheduler, directory, lifetime, now
        )
        self.followers = Followers(evaluator, checker, audiences, lifetime, now)

        self.past = PastReader(states.retentions, storage, lifetime, now)
        self.bulk = Bulk(waiters, writer, directory, checker, lifetime, now)
        self.rewrites = Rewrites(
            self.finder, tail, scheduler, writer, directory, storage, lifetime, telemetry, now
        )
        failing = self._timers, indexes, self.mail, evaluator, tail, outages, fetcher.pauses
        self.health = HealthChecker(*failing, checker, states, storage, lifetime, now)
        self._wire()

    def _wire(self) -> None:
        tail, timers, pruner, scheduler = self.tail, self._timers, self.pruner, self._scheduler
        for listener in (self._count_commits, tail.notice, timers.notice, pruner.notice):
            self._committer.committed.listen(listener)
        self.checker.position_seen.listen(tail.advance)
        self.storage.in_doubt.listen(tail.doubt)
        self.storage.in_doubt.listen(timers.look_again)
        self.storage.in_doubt.listen(pruner.expect_removals)
        self.rewrites.rewritten.listen(timers.look_again)
        self.rewrites.rewritten.listen(pruner.look_again)
        self.rewrites.deleted.listen(pruner.expect_removals)
        self.rewrites.deleted.listen(tail.count_erasure)
        self._expiry.deleted.listen(tail.doubt)
        self._expiry.deleted.listen(pruner.expect_removals)
        self.audiences.invalidated.listen(lambda p: scheduler.in_background(p, Reason.INVALIDATION))
        if self._indexes.by_path:
            self._committer.committed.listen(self._indexes.notice)
            self.storage.in_doubt.listen(self._indexes.notice)
            self.rewrites.rewritten.listen(self._indexes.notice)
        self._evaluator.updated.listen(self.followers.notice)
        if self.mail.has_lanes:
            self._committer.committed.listen(self.mail.notice)
            self.storage.in_doubt.listen(self.mail.look_again)
            if not self.storage.alone:
                self._committer.committed.listen(self.mail.lookout.notice_use)
                self.checker.looked.listen(self.mail.lookout.notice_use)
        if any(state.refresh.every for state in self.manifest.states):
            periodic = PeriodicLoads(scheduler, self.directory, self.lifetime)
            self.directory.activated.listen(periodic.start)
            self.directory.evicted.listen(periodic.stop)

    @protected
    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Run every part's task until the root closes."""
        services = {
            "directory": self.directory.run,
            "committer": self._committer.run,
            "checker": self.checker.run,
            "loads": self._scheduler.run,
            "load commits": self._scheduler.driver.run,
            "timeouts": self._fetcher.run,
            "transactor": self._groups.run,
            "tail": self.tail.run,
            "audiences": self.audiences.run,
            "timers": self._timers.run,
            "indexes": self._indexes.run,
            "mail": self.mail.run,
            "pruner": self.pruner.run,
        }
        if self.nodes.declared:
            services["derived"] = self.nodes.run
        if self._census is not None:
            services["census"] = self._census.run
        tracing = self.lifetime.tracing
        on_rewind = self.storage.ledger.on_rewind
        on_rewind.add(self.lifetime.close)
        try:
            with tracing.running() if tracing else contextlib.nullcontext():
                await self.lifetime.run(services, task_status)
        finally:
            on_rewind.remove(self.lifetime.close)
            self.telemetry.failures.flush()

    async def close(self) -> None:
        self.lifetime.begin_closing()
        try:
            await self.mail.finish()
            await self._unrepeatable.finish()
        finally:
            self.lifetime.close()

    async def settle(self) -> None:
        """Wait until all that the root does by itself is quiet at once."""
        tail, consumers = self.tail, self.consumers.running
        while True:
            await tail.catch_up()
            position = tail.position
            with contextlib.suppress(StatesmanError):
                await self._expiry.delete_expired()
            await self._timers.fire_due()
            await self.mail.settle()
            await self.followers.settle()
            await self._scheduler.until_quiet()
            for consumer in list(consumers):
                await consumer.until_quiet()
            await self._indexes.settle()
            await tail.catch_up()
            busy = self._scheduler.queues or not all(consumer.quiet for consumer in consumers)
            if position == tail.position and self.mail.quiet and self.followers.quiet and not busy:
                break
            await checkpoint()
        if self._census is not None:
            await self._census.take()

    def statistics(self) -> Statistics:
        counted = self.telemetry
        return Statistics(
            active_partitions=len(self.directory),
            pending_writes=self.directory.pending_writes() + self._groups.waiting,
            loads_in_flight=len(self._scheduler.queues),
            subscribers=self.tail.subscribers,
            commits=counted.commits,
            batches=counted.batches,
            conflicts=counted.conflicts,
            head_checks=counted.head_checks,
            loads=counted.loads,
            faults=counted.faults,
            activations=counted.activations,
            evictions=counted.evictions,
            timers_fired=counted.timers_fired,
            storage_errors=counted.storage_errors,
        )

    def _count_commits(self, committed: Committed) -> None:
        parts = ((proposal.records, proposal.now) for proposal in committed.proposals)
        self.telemetry.committed(committed.records, parts)

"""The one place that builds the parts of a root and wires them together.

Only the public objects, such as `Root` and `Handle`, refer to the supervisor. Each part is given
just the parts that it calls, which lie below it. It tells those above through an `Announcer`.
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
from .upkeep.leftovers import Leftovers
from .upkeep.periodic import PeriodicLoads
from .upkeep.pruner import Pruner
from .upkeep.timers import StateTimers, Timers
from .waiting import checkpoint, protected
from .writes.edits import NewEdit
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
        """Build the parts from the lowest up, so that each finds those that it calls."""
        self.manifest, self.now = manifest, now
        self._build_core(ledger, settings)
        outages = Outages(self.telemetry)
        new_edit = self._build_loads(new_context, outages)
        self._build_writes(new_edit, new_effect_context, settings.idempotency_window)
        self._build_changes()
        self._build_upkeep()
        self._build_derived(derived, settings)
        self._build_root_calls(outages)
        self._wire()

    def _build_core(self, ledger: Ledger, settings: Settings) -> None:
        """The states, the ways to storage, and the actors."""
        name, now = self.manifest.name, self.now
        self.lifetime = lifetime = Lifetime(name, Tracing.of(name, settings.instruments))
        self.host = lifetime.host
        self.states = States(self.manifest, ledger.registered[name], now)
        self.telemetry = telemetry = Telemetry(name, settings.instruments, now)
        self.storage = storage = Storage(ledger, lifetime, telemetry)
        self.checker = checker = HeadChecker(storage, lifetime, telemetry)
        self._committer = committer = Committer(storage, lifetime, telemetry, now)
        self.audiences = Audiences()

        def new_actor(partition: Partition) -> Actor:
            return Actor(partition, Mailbox(settings.mailbox_size), committer, checker, lifetime)

        self.directory = Directory(
            new_actor, lifetime, telemetry, settings.idle_timeout, settings.max_active
        )

    def _build_loads(self, new_context: NewContext, outages: Outages) -> NewEdit:
        """Returns what writes need in order to wait for loads."""
        checker, directory, storage = self.checker, self.directory, self.storage
        lifetime, telemetry, now = self.lifetime, self.telemetry, self.now
        watched = self.audiences.watched
        self._fetcher = fetcher = Fetcher(new_context, telemetry, lifetime.tracing, now)
        for_runners = checker, directory, storage, fetcher, outages, watched, now, lifetime
        self._unrepeatable = unrepeatable = UnrepeatableRunner(*for_runners, telemetry)
        for_loads = fetcher, directory, self._committer, checker, storage, lifetime, telemetry
        self._scheduler = LoadScheduler(LoadRunner(*for_runners), unrepeatable, *for_loads, watched)
        self.waiters = Waiters(self._scheduler, checker, storage, outages, now)
        return Edits(self._scheduler, self.waiters, unrepeatable, checker, storage, now).new

    def _build_writes(
        self, new_edit: NewEdit, new_context: effects.NewContext, window: int
    ) -> None:
        """Single writes, transactions, messages and effects."""
        directory, committer, storage = self.directory, self._committer, self.storage
        states, lifetime, now = self.states, self.lifetime, self.now
        name, tracing = lifetime.name, lifetime.tracing
        outbox = Outbox(name, states, tracing)
        self.writer = Writer(directory, storage, lifetime, new_edit, outbox, window)
        self._groups = Groups(directory, committer, self.checker, lifetime)
        self.transactor = Transactor(
            self._groups, self.checker, storage, lifetime, new_edit, outbox, now, window
        )
        self.sender = Sender(outbox, committer, storage, lifetime, now, window)
        applier = Applier(self.writer, directory, new_edit, outbox, self.telemetry)
        self.mail = Mail(states, new_context, applier, committer, storage, lifetime, self.telemetry)
        self._census = Census(name, states, storage, tracing, now) if tracing else None

    def _build_changes(self) -> None:
        below = self.checker, self.storage, self.lifetime
        values = {state.path: state.values for state in self.states}
        self.tail = Tail(*below, values, self.audiences)
        self.consumers = Consumers(frozenset(values), self.tail, self._committer, *below, self.now)

    def _build_upkeep(self) -> None:
        states, storage, lifetime, now = self.states, self.storage, self.lifetime, self.now
        name, tail = lifetime.name, self.tail
        writable = [] if storage.provider.read_only else list(states)
        timers = {
            state.path: StateTimers(state, self.writer, storage, lifetime, self.telemetry, now)
            for state in writable
            if state.state._timers
        }
        indexes = {
            state.path: StateIndexes(name, state, storage, now)
            for state in writable
            if state.state.indexes or state.path in storage.ledger.registered[name].indexed
        }
        self._timers, self._indexes = Timers(timers, lifetime), Indexes(indexes, lifetime)
        self._expiry = Expiry(name, states, storage, self.telemetry, now)
        self._leftovers = Leftovers(name, storage) if writable and not storage.alone else None
        self.pruner = Pruner(
            name, states, self._expiry, self.checker, storage, lambda: tail.subscribers > 0, now
        )

    def _build_derived(self, derived: Sequence[Derived[Any]], settings: Settings) -> None:
        checker, directory, tail = self.checker, self.directory, self.tail
        lifetime, now = self.lifetime, self.now
        self.nodes = Nodes(lifetime.name, derived, settings.idle_timeout, settings.max_active)
        sources = Sources(
            checker, self.waiters, directory, self.storage, now, lambda: tail.erasures
        )
        self._evaluator = Evaluator(self.nodes, self.states, sources, self.telemetry.failures)
        self.derived_readers = Readers(
            self.nodes, self._evaluator, checker, self._scheduler, directory, lifetime, now
        )
        self.followers = Followers(self._evaluator, checker, self.audiences, lifetime, now)

    def _build_root_calls(self, outages: Outages) -> None:
        """The parts that span partitions or read the past, and health."""
        checker, directory, storage = self.checker, self.directory, self.storage
        tail, lifetime, now = self.tail, self.lifetime, self.now
        self.finder = Finder(self._indexes, storage, lifetime, now)
        self.past = PastReader(self.states.retentions, storage, lifetime, now)
        self.bulk = Bulk(self.waiters, self.writer, directory, checker, lifetime, now)
        for_rewrites = tail, self._scheduler, self.writer, directory
        self.rewrites = Rewrites(self.finder, *for_rewrites, storage, lifetime, self.telemetry, now)
        failing = self._timers, self._indexes, self.mail, self._evaluator, tail, outages
        self.health = HealthChecker(
            *failing, self._fetcher.pauses, checker, self.states, storage, lifetime, now
        )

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
        if (leftovers := self._leftovers) is not None:
            self._committer.committed.listen(leftovers.notice_use)
            self.checker.looked.listen(leftovers.notice_use)
            leftovers.found.listen(pruner.expect_removals)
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
        if self._leftovers is not None:
            services["leftovers"] = self._leftovers.run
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

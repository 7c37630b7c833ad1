"""Ways to break the runtime on purpose, to see that the harnesses notice.

Each takes a `pytest.MonkeyPatch`. Only this file and the simulation's runner patch the runtime.
"""

import contextlib
import os
import threading
import types

import trio
from msgspec.structs import replace

from statesman_actors._admin import backup, repairs
from statesman_actors._codec.evolution import Carrier
from statesman_actors._ledger import (
    catalog,
    claims,
    cursors,
    deletion,
    entries,
    lineage,
    prune,
    queue,
    receipts,
    removal,
    stuck,
)
from statesman_actors._ledger.commit import Onward, Present
from statesman_actors._ledger.draft import Draft
from statesman_actors._ledger.past import Past
from statesman_actors._ledger.search import Search
from statesman_actors._model.flags import VACANT
from statesman_actors._model.heads import Head
from statesman_actors._model.records import DELETED, Floor, Record, tombstone
from statesman_actors._model.times import FOREVER
from statesman_actors._runtime.actors.directory import Directory
from statesman_actors._runtime.actors.mailbox import Mailbox
from statesman_actors._runtime.changes.feed import Feed
from statesman_actors._runtime.commits.attempt import CommitAttempt
from statesman_actors._runtime.commits.committer import Committer
from statesman_actors._runtime.derived.answers import stored_answer
from statesman_actors._runtime.derived.followers import Followers
from statesman_actors._runtime.derived.view import View
from statesman_actors._runtime.heads import HeadChecker
from statesman_actors._runtime.loads.load import Load
from statesman_actors._runtime.mail.courier import Applier
from statesman_actors._runtime.mail.effects import EffectRunner
from statesman_actors._runtime.upkeep.timers import Timers
from statesman_actors._runtime.writes.lease import Holder
from statesman_actors._runtime.writes.outbox import Outbox
from statesman_actors._runtime.writes.transaction import Transaction
from statesman_actors.providers.postgres import plans


def _after(patch, cls, name, then):
    """Follow a method with `then(self, *arguments)`."""
    original = getattr(cls, name)

    def method(self, *arguments, **options):
        result = original(self, *arguments, **options)
        then(self, *arguments)
        return result

    patch.setattr(cls, name, method)


def shorten_leases(patch, seconds):
    """This breaks no promise about what is stored. It only saves time."""
    patch.setattr("statesman_actors._runtime.writes.lease.LEASE_SECONDS", seconds)


def drop_the_write_condition(patch):
    patch.setattr(CommitAttempt, "bases", [])


def drop_added_fields(patch):
    patch.setattr(Carrier, "write", lambda *_: None)


def answer_before_the_commit(patch):
    def answer(_, attempt):
        while attempt.requests:
            attempt.requests.pop().finish()

    _after(patch, Committer, "submit", answer)


def skip_the_head_check(patch):
    _after(patch, HeadChecker, "__init__", lambda self, *_: setattr(self, "can_peek", True))
    patch.setattr(HeadChecker, "is_current", lambda *_: True)


def store_a_load_over_a_write(patch):
    patch.setattr(Load, "overtaken_by", lambda *_, **__: False)


def store_a_load_over_a_group_invalidation(patch):
    patch.setattr(claims, "spared", lambda *_: True)


def publish_half_a_transaction(patch):
    def forget(_, attempt):
        attempt._built = {head: p for head, p in attempt._built.items() if not head.record.rest}

    _after(patch, Committer, "submit", forget)


def store_half_a_transaction(patch):
    original = Transaction._run

    def run(self, function):
        result, written = original(self, function)
        return result, dict(list(written.items())[:1])

    patch.setattr(Transaction, "_run", run)


def cancel_what_storage_has_taken(patch):
    patch.setattr(CommitAttempt, "withdraw", lambda self: True)


def forget_idempotency_keys(patch):
    patch.setattr(receipts, "live", lambda *_: False)


def stay_fresh_for_ever(patch):
    _after(patch, Head, "__init__", lambda self, *_: setattr(self, "until", self.until + 10**12))


def ignore_leases(patch):
    original = Holder.take

    async def take(self, seen):
        self.lease.held = lambda found: True
        return await original(self, seen)

    patch.setattr(Holder, "take", take)


def overlook_a_rewind(patch):
    patch.setattr(lineage, "advanced", lambda *_: {})


def go_by_the_fastest_clock(patch):
    patch.setattr(Record, "written_at", property(lambda record: record.time))


def keep_one_position_for_all_consumed_states(patch):
    original = cursors.Cursor.wanting

    def wanting(self, paths):
        cursor = original(self, paths)
        cursor.positions.update(dict.fromkeys(paths, max(cursor.positions.values())))
        return cursor

    patch.setattr(cursors.Cursor, "wanting", wanting)


def let_the_last_opener_say_what_is_sensitive(patch):
    def declared(_, manifest):
        return frozenset(state.path for state in manifest.states if state.sensitive)

    patch.setattr(catalog, "sensitive_paths", declared)


def ignore_retry_after(patch):
    patch.setattr("statesman_actors._runtime.pauses.Pauses.note", lambda *_: None)


def repeat_any_load(patch):
    patch.setattr("statesman_actors._model.values._repeatable", lambda state: True)


def remove_a_message_in_a_second_commit(patch):
    original = Applier.apply

    async def apply(self, partition, letters):
        if isinstance(letters[0].guard, Onward):  # without cells it would keep its lease, and wait
            return await original(self, partition, letters)
        delivered = await original(self, partition, [replace(m, remains=()) for m in letters])
        if cells := [cell for letter in letters[: delivered.done] for cell in letter.remains]:
            await self._writer._storage.write(lambda draft: draft.tx.put(cells))
        return delivered

    patch.setattr(Applier, "apply", apply)
    patch.setattr(Applier, "start", lambda *_: False)


def presume_a_message_first_without_proof(patch):
    patch.setattr("statesman_actors._runtime.mail.courier.First", Present)


def go_on_with_the_newest_effect(patch):
    original = queue.first_without

    def first_without(key, front, added):
        return original(key, [], added) or original(key, front[::-1], added)

    patch.setattr(queue, "first_without", first_without)


def run_an_effect_before_its_commit(patch):
    runners = {}  # by the committer and the state's path

    def register(runner, *_):
        runners[runner._committer, runner._state.path] = runner

    def run_early(committer, attempt):
        for item, cell in ((entry.item, entry.cells[0]) for entry in attempt.queued):
            runner = runners.get((committer, item.path))
            if (
                item.kind == "effect"
                and runner
                and runner._declared_for(item) in runner.work.places
            ):
                committer._lifetime.spawn("early", call, runner, queue.Found(item, cell))

    async def call(runner, found):
        item, partition = found.item, runner._state.stored_partition(found.item.partition)
        await runner._run(runner._new_stint(partition, found, None), runner._recall(item))

    _after(patch, EffectRunner, "__init__", register)
    _after(patch, Committer, "submit", run_early)


def give_each_attempt_its_own_id(patch):
    def renaming(runner, *_):
        new = runner._new_context
        runner._new_context = lambda name, attempt, at: new(f"{name}{attempt}", attempt, at)

    _after(patch, EffectRunner, "__init__", renaming)


def order_messages_by_the_senders_clock(patch):
    original = Outbox.of_step

    def of_step(self, sender, step, revision, now, cause):
        head = types.SimpleNamespace(record=types.SimpleNamespace(time=0))
        timeless = types.SimpleNamespace(head=head, state=sender.state, address=sender.address)
        return original(self, timeless, step, revision, now, cause)

    patch.setattr(Outbox, "of_step", of_step)


def keep_no_floor(patch):
    patch.setattr(removal, "Floor", lambda _=0, *rest: Floor(0, *rest))


def let_plans_ignore_the_floor(patch):
    patch.setattr(plans, "_GATE", plans._GATE.replace(plans._FLOOR, "NULL"))


def remove_unannounced(patch):
    """No root learns that it has to read its heads again."""
    patch.setattr(Draft, "use_up_position", lambda self: self.tip.position)


def remove_past_a_consumer(patch):
    patch.setattr(removal, "cursors", types.SimpleNamespace(of_root=lambda *_: {}))


def store_a_load_over_a_deletion(patch):
    patch.setattr(claims, "undeleted", lambda *_: True)
    patch.setattr(
        "statesman_actors._runtime.loads.load._is_expiry_of", lambda _, r: r.operation == DELETED
    )


def store_a_load_over_a_removal(patch):
    original = Load.overtaken_by

    def overtaken_by(self, head, leased, **options):
        return not head.record.flags & VACANT and original(self, head, leased, **options)

    patch.setattr(Load, "overtaken_by", overtaken_by)


def drop_a_load_for_any_removal(patch):
    original = Load.overtaken_by

    def overtaken_by(self, head, leased, **options):
        removed = head.record.flags & VACANT and head.revision > self.base.revision
        return removed or original(self, head, leased, **options)

    patch.setattr(Load, "overtaken_by", overtaken_by)


def expire_despite_a_later_write(patch):
    patch.setattr(deletion, "is_gone", lambda *_: True)


def forget_what_the_past_lacks(patch):
    patch.setattr(Past, "check_removals", lambda *_: None)


def leave_names_in_receipts(patch):
    patch.setattr(receipts, "_nameless", tombstone)


def skip_in_a_feed(patch):
    _after(patch, Feed, "_take", lambda self: setattr(self, "_index", self._index + 1))


def never_make_room_in_a_mailbox(patch):
    patch.setattr(Mailbox, "wait_for_place", lambda self: trio.sleep_forever())


def never_fire_timers(patch):
    patch.setattr(Timers, "run", lambda self: trio.sleep_forever())


def leak_tasks_and_memory(patch):
    patch.setattr(Directory, "_make_room", lambda *_, **__: None)
    _after(
        patch,
        Directory,
        "_activate",
        lambda self, _: self._lifetime.spawn("leak", trio.sleep_forever),
    )


def leak_threads_and_descriptors(patch):
    """One of each for every root. They are given back at the end of the returned context."""
    leaked, over = contextlib.ExitStack(), threading.Event()
    leaked.callback(over.set)

    def leak(*_):
        threading.Thread(target=over.wait).start()
        leaked.callback(os.close, os.open(os.devnull, os.O_RDONLY))

    _after(patch, Directory, "__init__", leak)
    return leaked


def never_prune(patch):
    patch.setattr(prune, "trim", lambda *_: None)


def never_expire(patch):
    patch.setattr(deletion, "expire_step", lambda *_: prune.Progress(False, FOREVER))


def never_remove_an_entry(patch):
    original = entries._replacing
    patch.setattr(
        entries, "_replacing", lambda *a: [c for c in original(*a) if c.value is not None]
    )


def discard_nothing(patch):
    patch.setattr(stuck, "discard", lambda *_: True)


def search_only_the_entries(patch):
    read = Search.read
    patch.setattr(Search, "read", lambda self, tx, tip: read(self, tx, tip._replace(position=0)))


def leave_entries_when_erasing(patch):
    patch.setattr(entries, "remove_all", lambda tx, addresses: None)


def spare_loads_of_any_tag(patch):
    patch.setattr(claims, "_has_tag", lambda *_: False)


def find_what_has_expired(patch):
    patch.setattr(
        "statesman_actors._runtime.finding.is_gone", lambda head, *_: head.operation == DELETED
    )


def keep_waiting_work_when_erasing(patch):
    patch.setattr(queue, "remove_all", lambda tx, addresses: None)


def put_off_expiry_when_invalidating(patch):
    patch.setattr("statesman_actors._model.records.value_time", lambda record: None)


def derive_from_expired_inputs(patch):
    patch.setattr(View, "_answer", _ignoring_expiry(View._answer))


def _ignoring_expiry(answer):
    def at_any_time(view, partition, head):
        if head.ready and partition.state.loader is None:
            return stored_answer(partition, head, head.stored(), view.moment.time)
        return answer(view, partition, head)

    return at_any_time


def repair_without_erasing(patch):
    patch.setattr(repairs, "erasure", types.SimpleNamespace(erase=lambda *_: None))


def skip_more_than_one_change(patch):
    def skip(tx, root, name):
        key = cursors.key_for(root, name)
        cursor = cursors.from_cell(tx.cells([key])[0])
        cursor = cursor.past(dict.fromkeys(cursor.paths, tx.tip().position))
        tx.put([catalog.cell(key, replace(cursor, failure=None))])

    patch.setattr(cursors, "skip", skip)


def restore_no_messages(patch):
    patch.setattr(backup, "_LEASES", (backup._LEASES, "mail\t", "effect\t"))


def mix_positions_in_a_compute(patch):
    async def admit(view, asked):
        position, found = await view._look(asked)
        view._heads.update(found)
        view.moment = view.moment._replace(position=position)
        return True

    patch.setattr(View, "_admit", admit)


def trust_a_derived_result(patch):
    async def current(*_):
        await trio.lowlevel.checkpoint()
        return True

    patch.setattr(HeadChecker, "make_all_current", current)


def leave_derived_watches_asleep(patch):
    patch.setattr(Followers, "_wake", lambda *_: None)

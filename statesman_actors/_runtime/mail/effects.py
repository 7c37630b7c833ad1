"""Running one state's effects: take the lane's lease, call the handler, commit how it ended.

That commit keeps the lease if the next effect is of the same class, and the task goes on with it.
"""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Awaitable, Callable, Iterator

import msgspec
import trio
from msgspec.structs import replace

from ..._ledger import claims, queue
from ..._ledger.commit import Condition, Onward, Present
from ..._ledger.queue import Found, Item
from ..._model import payloads
from ..._model.errors import SchemaError, StatesmanError, WriterChangedError
from ..._model.events import Problem
from ..._model.policies import Effect
from ..._model.records import Cell, describe
from ..._model.snapshots import fault_from, fault_text
from ..._model.times import backoff, micros
from ..commits.cells import put_if
from ..commits.committer import Committer
from ..host import current_host
from ..lifetime import Lifetime
from ..partition import Partition
from ..pauses import Pauses
from ..states import OpenState
from ..storage import Storage
from ..telemetry import Telemetry
from ..tracing import Span
from ..waiting import checkpoint_if_cancelled
from ..writes.lease import Holder, Renewals
from ..writes.outbox import message
from .courier import Applier
from .delivery import Letter
from .rests import MAX_BACKOFF, Rests
from .stints import Calls, Stint
from .work import Front, Served, Work

NewContext = Callable[[str, int, str], object]
"""Makes a handler's second argument from the effect's id, the attempt and the partition."""

_WATCHED = 10_000  # lanes whose leases other processes hold


class _Ending(msgspec.Struct, gc=False):
    """What an attempt leaves to commit: cells, and perhaps a message to its own partition."""

    cells: list[Cell]
    result: Item | None = None
    served: Served = Served.DONE


class EffectRunner:
    def __init__(
        self,
        root: str,
        state: OpenState,
        new_context: NewContext,
        applier: Applier,
        rests: Rests,
        renewals: Renewals,
        committer: Committer,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
    ) -> None:
        self._root, self._state, self._new_context = root, state, new_context
        self._applier, self._rests, self._committer = applier, rests, committer
        self._storage, self._telemetry, self._now = storage, telemetry, committer.now
        self._handlers = handlers = state.state._effects
        places = {cls: how.max_concurrent for cls, how in handlers.by_class.items() if how}
        self._leased = not storage.alone
        self._pauses = Pauses[object]()  # by the class that the handler is declared for
        self.work = Work(
            "effect", self._declared_for, places, 1, self._leased, self._serve, self._pauses.left
        )
        self._renewals, self._tracing = renewals, lifetime.tracing
        self._watching: dict[str, Holder] = {}
        self._calls = {cls: Calls(how, lifetime) for cls, how in handlers.by_class.items() if how}
        self._stopped = False

    def stop(self) -> None:
        """Cancel the handlers. That is no failure, so their effects just stay in their lanes."""
        self._stopped = True
        for calls in self._calls.values():
            calls.cancel()

    def problems(self) -> Iterator[Problem]:
        subject = f"{self._root}:{self._state.path}"
        for cls in self._handlers.by_class:
            what = f"The handler of {cls.__name__}"
            yield from self._pauses.problem(cls, subject, what, self._now())

    def _declared_for(self, item: Item) -> type | None:
        cls = self._handlers.named(item.name)
        return cls and self._handlers.declared_for(cls)

    async def _serve(self, front: Front) -> Served:
        found, holder, stint = front.found[0], None, None
        try:
            partition = self._state.stored_partition(found.item.partition)
            effect = self._recall(found.item)
            if self._leased and (holder := await self._claim(front)) is None:
                return Served.AGAIN if front.lease is None else Served.LEFT
            with self._new_stint(partition, found, holder) as stint:
                served = await self._run_row(stint, effect)
            if stint.found is not found:  # the front says nothing of what follows that one
                served = Served.AGAIN
        except StatesmanError as error:
            item = (stint.found if stint else found).item
            self._rests.begin(item.id, describe((self._root, item.path, item.partition)), error)
            served = Served.LEFT
        if holder is not None:
            await self._renewals.release(holder)
        return served

    def _recall(self, item: Item) -> object:
        if item.result is not None:  # it will not be run again
            return None
        return payloads.recall(item.name, bytes(item.body), self._handlers, self._state.state)

    def _new_stint(self, partition: Partition, found: Found, holder: Holder | None) -> Stint:
        declared = self._declared_for(found.item)
        assert declared is not None
        stint = Stint(partition, found, holder, declared, self._calls[declared])
        if holder is not None:
            self._renewals.keep(holder, stint.cancel_handler)
        return stint

    async def _claim(self, front: Front) -> Holder | None:
        """Take the lease, unless the effect has ended or failed again since it was read."""
        seen, key = front.found[0].cell, claims.effects_lease(front.lane)
        holder = self._watching.pop(front.lane, None) or Holder(key, self._committer, self._storage)
        if await holder.take(front.lease, Condition(seen.key, lambda cell: cell == seen, seen)):
            return holder
        if holder.watching:
            self._watching[front.lane] = holder
            # Nothing says when another process has emptied a lane, but it is not looked at again.
            for lane, oldest in list(itertools.islice(self._watching.items(), 2)):
                if oldest.looked_away or len(self._watching) > _WATCHED:
                    del self._watching[lane]
        return None

    async def _run_row(self, stint: Stint, effect: object) -> Served:
        with stint.scope:
            while not (self._stopped or self._pauses.left(stint.declared)):
                ending = None
                ending = await self._run(stint, effect)
                if stint.scope.cancel_called:  # it has a result all the same
                    break
                if (served := await self._end(stint, ending)) is not None:
                    return served
                effect = self._recall(stint.found.item)
            else:
                return Served.AGAIN
        if ending is None and stint.timed_out:
            how = stint.calls.how
            late = trio.TooSlowError(f"the effect timed out: its timeout is {how.timeout:g} s")
            ending = self._failed(stint.partition, stint.found, how, effect, late)
        return (ending and await self._end(stint, ending)) or Served.AGAIN

    async def _run(self, stint: Stint, effect: object) -> _Ending:
        partition, found, calls = stint.partition, stint.found, stint.calls
        if found.item.result is not None:
            return _Ending(queue.ended(self._root, found), found.item.result)
        context = self._new_context(found.item.id, found.item.attempts + 1, found.item.partition)
        calls.begin(stint)
        try:
            if self._tracing is None:
                command = await _call(calls.how, effect, context)
            else:
                command = await _call_in(
                    stint.start_span(self._tracing), calls.how, effect, context
                )
        except BaseException as error:
            self._pauses.note(stint.declared, error)
            await checkpoint_if_cancelled()
            return self._failed(partition, found, calls.how, effect, error)
        finally:
            calls.end(stint)
        return self._ended(partition, found, lambda: command)

    async def _end(self, stint: Stint, ending: _Ending) -> Served | None:
        """Returns `None` if the stint has gone on to the next effect."""
        found, holder, guard = stint.found, stint.holder, _guard(stint, ending)
        stint.reset_context()
        if stint.span is not None and ending.result is not None:
            ending.result = replace(ending.result, trace=stint.span.cause)
        try:
            if not await self._commit(stint.partition, found, ending, guard):
                return Served.AGAIN
        except SchemaError:
            await self._hand_over(stint.partition, found, ending)
            raise
        self._rests.end(found.item.lane)
        if isinstance(guard, Onward) and guard.next is not None:
            stint.go_on(guard.next)
            return None if holder is None or holder.sure else Served.AGAIN
        if holder is not None:
            holder.forget()
        return ending.served

    async def _hand_over(self, partition: Partition, found: Found, ending: _Ending) -> None:
        """Store a result that this code cannot apply, so that nobody calls the handler again."""
        if ending.result is not None and found.item.result is None:
            kept = _Ending(queue.with_result(self._root, found.item, ending.result))
            await self._commit(partition, found, kept, Present(found.cell))

    def _failed(
        self, partition: Partition, found: Found, how: Effect, effect: object, error: BaseException
    ) -> _Ending:
        item, on_failure = found.item, how.on_failure
        if how.attempts is None or item.attempts + 1 < how.attempts:
            self._telemetry.failed(f"The effect {item.name} of", partition, error)
            pause = micros(backoff(item.attempts + 1, 1, MAX_BACKOFF))
            item = item.failed(fault_text(error), self._now(), retry_at=self._now() + pause)
            cells = [queue.waiting(self._root, item), queue.stuck(self._root, item)]
            return _Ending(cells, served=Served.AGAIN)
        if on_failure is None:
            return self._parked(partition, found, error)
        self._telemetry.failed(f"The effect {item.name} of", partition, error)
        fault = fault_from(fault_text(error), sensitive=partition.state.sensitive)
        return self._ended(partition, found, lambda: on_failure(effect, fault))

    def _ended(self, partition: Partition, found: Found, result: Callable[[], object]) -> _Ending:
        """A result that is of no use parks the effect, since running it again would not help."""
        try:
            if (command := result()) is None:
                return _Ending(queue.ended(self._root, found))
            item = message(found.item.id, partition.state, partition.address, command)
        except BaseException as error:
            return self._parked(partition, found, error)
        return _Ending(queue.ended(self._root, found), item)

    def _parked(self, partition: Partition, found: Found, error: BaseException) -> _Ending:
        self._telemetry.failed(f"The effect {found.item.name} of", partition, error)
        item = found.item.failed(fault_text(error), self._now(), parked=True)
        return _Ending([Cell(found.cell.key, None), queue.stuck(self._root, item)])

    async def _commit(
        self, partition: Partition, found: Found, ending: _Ending, guard: Present
    ) -> bool:
        """Keep the result through an outage. Returns false if the effect had ended already."""
        for failures in itertools.count(1):
            try:
                if ending.result is None:
                    return await put_if(self._committer, [guard], *ending.cells)
                letter = Letter(ending.result, guard, ending.cells)
                delivered = await self._applier.apply(partition, [letter])
                if delivered.unreadable is not None:
                    raise delivered.unreadable
                return bool(delivered.done)
            except (SchemaError, WriterChangedError):  # only another process can end it
                raise
            except StatesmanError as error:
                if self._stopped:
                    raise
                self._rests.begin(found.item.id, describe(partition.address), error)
                await trio.sleep(backoff(failures, 0.1, 5))
        raise AssertionError


def _guard(stint: Stint, ending: _Ending) -> Present:
    """The lease needs no guard of its own. Whoever has taken it over is at the same effect."""
    holder = stint.holder
    if ending.served is Served.DONE and stint.may_go_on:
        return Onward(stint.found, holder.lease.release if holder else None)
    if holder is not None:
        ending.cells.append(holder.lease.release())
    return Present(stint.found.cell)


def _call(how: Effect, effect: object, context: object) -> Awaitable[object]:
    pending = how.handler(effect, context)
    if not inspect.isawaitable(pending):
        raise TypeError("an effect's handler must be an async function")
    return current_host().application(pending)


async def _call_in(span: Span, how: Effect, effect: object, context: object) -> object:
    try:
        with span.current():
            command = await _call(how, effect, context)
    except BaseException as error:
        if trio.current_effective_deadline() == -math.inf:
            span.end("cancelled")
        else:
            span.end("failed", error)
        raise
    span.end("done")
    return command

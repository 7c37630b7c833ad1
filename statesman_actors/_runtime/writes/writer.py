"""Single writes from the caller's side: to the mailbox, past any load, and back as a snapshot."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from ..._model import checks, writes
from ..._model.definition import reducer_for
from ..._model.heads import Head
from ..._model.snapshots import Snapshot
from ..actors.directory import Directory
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..waiting import protected
from .edits import NeedsLoad, NewEdit
from .idempotency import IdempotencyKey
from .outbox import Outbox
from .write import NO_TERMS, Terms, Write

Options = tuple[int | None, Mapping[str, str] | None, str | None]
"""`expected_revision`, `metadata` and `idempotency_key`, as a caller gave them."""

Round = tuple[list[Write], Callable[[Write], Awaitable[Any]]]
"""Some writes, and the function to await for the result of each."""

_NO_OPTIONS: Options = None, None, None
_EDITS = writes.update, writes.dispatch, writes.ask


class Writer:
    def __init__(
        self,
        directory: Directory,
        storage: Storage,
        lifetime: Lifetime,
        new_edit: NewEdit,
        outbox: Outbox,
        idempotency_window: int,
    ) -> None:
        self._directory, self._storage = directory, storage
        self._lifetime, self._new_edit, self._outbox = lifetime, new_edit, outbox
        self._window, self._read_only = idempotency_window, storage.provider.read_only
        self._tracing = lifetime.tracing

    def terms(self, options: Options, rule: writes.Rule, argument: object) -> Terms:
        expected, metadata, key = options
        if expected is not None:
            checks.count(expected, "expected_revision")
        stored = None if metadata is None else checks.metadata(metadata)
        if key is None:
            return Terms(expected, stored)
        text = checks.text(key, "an idempotency key")
        return Terms(expected, stored, IdempotencyKey.for_write(text, self._window, rule, argument))

    def prepare(
        self,
        partition: Partition,
        rule: writes.Rule,
        argument: object = None,
        options: Options = _NO_OPTIONS,
    ) -> Write:
        terms = NO_TERMS if options == _NO_OPTIONS else self.terms(options, rule, argument)
        edit = self._new_edit(partition) if rule in _EDITS else None
        cause = self._tracing.cause() if self._tracing else None
        return Write(partition, rule, argument, terms, edit, self._outbox, cause)

    def prepare_dispatch(
        self,
        partition: Partition,
        command: object,
        options: Options = _NO_OPTIONS,
        rule: writes.Rule = writes.dispatch,
    ) -> Write:
        reducer = reducer_for(partition.state, command)
        return self.prepare(partition, rule, (reducer, command), options)

    async def ask(self, partition: Partition, command: object, options: Options) -> Any:
        write = self.prepare_dispatch(partition, command, options, writes.ask)
        result = await self.submit(write)
        if isinstance(result, writes.Stepped):
            return result.step.reply
        assert write.terms.key is not None
        return write.terms.key.replay_reply(partition, command, result)

    def try_send(self, write: Write, *, at_once: bool = True) -> bool:
        if self._lifetime.closed or self._read_only:
            self._lifetime.check_open()
            self._storage.check_writable(write.partition.address)
        return write.try_send(self._directory, at_once=at_once)

    def send_in_rounds(self, queues: list[deque[Write]]) -> Iterator[Round]:
        """Empty the queues, each in order. The caller finishes a round before it asks for the next.

        A round is all the writes for which there is room, sent together so that they share commits.
        If there is no room, or a write may have to wait for a load, the round is that write alone.
        """
        while queues := [queue for queue in queues if queue]:
            sent = []
            for queue in queues:
                while queue and queue[0].edit is None and self.try_send(queue[0], at_once=False):
                    sent.append(queue.popleft())
            yield (sent, Write.wait) if sent else ([queues[0].popleft()], self.submit)

    @protected
    async def submit(self, write: Write) -> Any:
        """Send a write, again after each load that it needs. Returns a head or a receipt."""
        while True:
            if not self.try_send(write):
                await write.send_when_there_is_room(self._directory)
            result = await write.wait()
            if type(result) is not NeedsLoad:
                return result
            write = await write.again_after_load(result)

    @protected
    async def perform(self, write: Write) -> Snapshot[Any]:
        """`submit`, with a snapshot as the result. Most writes need only their first trip."""
        result = await (write.wait() if self.try_send(write) else self.submit(write))
        return result.once() if type(result) is Head else await self._finish(write, result)

    async def perform_anywhere(self, write: Write) -> Snapshot[Any]:
        """`perform` for a caller who may be no Trio task. That first trip needs none."""
        host = self._lifetime.host
        if not (host.can_stand_in() and self.try_send(write)):
            return await host.run(self.perform, write)
        if not write.done:
            await host.sleep(write)
        result = await write.wait()
        return (
            result.once() if type(result) is Head else await host.run(self._finish, write, result)
        )

    async def _finish(self, write: Write, result: Any) -> Snapshot[Any]:
        if type(result) is NeedsLoad:
            result = await self.submit(await write.again_after_load(result))
        if isinstance(result, Head):
            return result.once()
        assert write.terms.key is not None
        return await write.terms.key.replay(self._storage, write.partition, result)

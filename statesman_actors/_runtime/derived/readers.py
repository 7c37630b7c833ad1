"""Reading a derived partition. All who find its result out of date share one evaluation."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

import trio

from ..._model.errors import StatesmanError
from ..._model.records import describe
from ..._model.times import FOREVER
from ..actors.directory import Directory
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..loads.cycles import asking_for, reached_from, waiting_for
from ..loads.scheduler import LoadScheduler
from ..partition import Partition
from ..waiting import Shared, checkpoint_if_cancelled, protected
from .answers import Result
from .context import current_run
from .evaluator import Evaluator
from .nodes import Node, Nodes

_HURRY_EVERY = 0.01  # seconds


class _Evaluation(Shared[Result]):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self.address = node.address
        self.scope = trio.CancelScope()
        self.waiters = 0
        self.began = 0  # a tick, once its task runs


class Readers:
    def __init__(
        self,
        nodes: Nodes,
        evaluator: Evaluator,
        checker: HeadChecker,
        scheduler: LoadScheduler,
        directory: Directory,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._nodes, self._evaluator, self._checker = nodes, evaluator, checker
        self._scheduler, self._directory = scheduler, directory
        self._lifetime, self._now = lifetime, now
        self._evaluations: dict[Node, _Evaluation] = {}
        self._ticks = itertools.count(1)

    async def read(self, node: Node) -> Result:
        """A result that reflects every commit acknowledged before this call."""
        result = node.result
        if result is None:
            return await self._evaluated(node)
        # The result was of one position. It still is, if none of its inputs has been written.
        revisions, until = result.basis.revisions, result.basis.until
        if until < 0 or not await self._checker.make_all_current(revisions):
            return await self._evaluated(node)
        for partition, revision in revisions.items():
            if partition.head.revision != revision:
                return await self._evaluated(node)
        if until != FOREVER and self._now() > until:
            return await self._evaluated(node)
        self._nodes.touch(node)
        for partition in result.periodic:
            self._directory.touch(partition)
        return result

    @protected
    async def _evaluated(self, node: Node) -> Result:
        """An evaluation that began before this call may have missed a commit: another follows."""
        await checkpoint_if_cancelled()
        asked = next(self._ticks)
        while True:
            self._lifetime.check_open()
            evaluation = self._evaluations.get(node) or self._start(node)
            evaluation.waiters += 1
            try:
                await self._wait(evaluation)
            finally:
                evaluation.waiters -= 1
                if not (evaluation.waiters or evaluation.done.is_set()):
                    # A `compute` has no timeout, so a hung one would hold up all later reads.
                    evaluation.scope.cancel()
                    del self._evaluations[node]
            if evaluation.began > asked:
                return await evaluation.wait()

    async def _wait(self, evaluation: _Evaluation) -> None:
        run = current_run.get(None)
        noted = contextlib.nullcontext() if run is None else waiting_for(run, evaluation)
        with noted, asking_for(evaluation) as by_loader:
            # A loader that waits keeps its place, so the loads behind this may not wait for one.
            while by_loader and not evaluation.done.is_set():
                for party in reached_from(evaluation):
                    if isinstance(party, Partition) and party in self._scheduler.queues:
                        self._scheduler.hurry(party)
                with trio.move_on_after(_HURRY_EVERY):
                    await evaluation.done.wait()
            await evaluation.done.wait()

    def _start(self, node: Node) -> _Evaluation:
        evaluation = self._evaluations[node] = _Evaluation(node)
        self._lifetime.spawn(f"{describe(node.address)} compute", self._run, node, evaluation)
        return evaluation

    async def _run(self, node: Node, evaluation: _Evaluation) -> None:
        evaluation.began = next(self._ticks)
        try:
            with evaluation.scope:
                evaluation.resolve(await self._evaluator.evaluate(node, evaluation))
        except (StatesmanError, trio.ClosedResourceError, RecursionError) as error:
            evaluation.fail(error)
        finally:
            evaluation.fail(self._lifetime.closed_error())
            if self._evaluations.get(node) is evaluation:
                del self._evaluations[node]

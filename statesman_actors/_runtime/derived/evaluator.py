"""Bringing a derived partition up to date: by proving its last result, or else by computing."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._model.declarations import State
from ..._model.derived import Derived
from ..._model.records import describe
from ..._model.snapshots import fault_text
from ..failures import FailureLog
from ..loads.cycles import Party, reached_from, waiting_for
from ..partition import Partition
from ..states import States
from ..waiting import Announcer, checkpoint_if_cancelled
from .answers import NEVER, Answer, Outcome, Result, Source, Waves, record_of, values_of
from .context import DerivedContext, call_compute
from .nodes import Node, Nodes
from .run import Run
from .view import Abandoned, Sources, View

_MOST_WAITS = 3  # for other views' computations of a partition, before it is computed beside them


class Evaluator:
    def __init__(self, nodes: Nodes, states: States, sources: Sources, log: FailureLog) -> None:
        self._nodes, self._states, self._sources, self._log = nodes, states, sources, log
        self._computing: dict[Node, Run] = {}  # the run that others wait for
        self._started: dict[Run, int] = {}  # when each running `compute` was called
        self._revisions = itertools.count(1)
        self.updated = Announcer[Node]()

    def running(self) -> Iterator[tuple[Node, int]]:
        return ((run.node, since) for run, since in self._started.items())

    async def evaluate(self, node: Node, asker: Party, *, passive: bool = False) -> Result:
        """A result that reflects every commit acknowledged before this call."""
        view = View(self._sources, passive=passive)
        while True:
            with contextlib.suppress(Abandoned):
                return await self._resolve(Run(node, view, None, self._derive), asker)
            if view.error is not None:
                raise view.error
            view.start_again()

    async def _derive(self, source: Source, parent: Run) -> Answer:
        assert isinstance(source, tuple)
        node, view = self._nodes.find(source[0], source[1] or None), parent.view
        known = view.answers.get(node)
        return known or await self._resolve(Run(node, view, parent, self._derive), parent)

    async def _resolve(self, run: Run, asker: Party) -> Result:
        node, view = run.node, run.view
        try:
            with waiting_for(asker, run):
                result = await self._find_result(run)
        finally:
            run.ended.set()
        view.answers[node] = result
        self._nodes.touch(node)
        if result is not node.result and node.offer(result):
            self.updated.announce(node)
        return result

    async def _find_result(self, run: Run) -> Result:
        node, view, waits = run.node, run.view, 0
        before = None if node.result is None else node.result.outcome
        while True:
            if isinstance(known := view.answers.get(node), Result):
                return known
            if (last := node.result) is not None:
                if await view.holds(last):
                    return last
                # A failure is shared by those who waited for it. A later read tries again.
                outcome = last.outcome
                usable = outcome.lasting or (outcome.failed and outcome is not before)
                if usable and await run.finds_unchanged(last):
                    return self._result(run, outcome, last.waves)
            if node in view.answers:
                continue
            other = self._computing.get(node)
            if waits >= _MOST_WAITS or (other is None and node.result is last):
                return await self._compute(run)
            waits += 1
            if other is not None:
                if run in reached_from(other):  # computing it here shows whether that is a cycle
                    return await self._compute(run)
                with waiting_for(run, other):
                    await other.ended.wait()
                view.check()

    async def _compute(self, run: Run) -> Result:
        node = run.node
        self._computing.setdefault(node, run)
        self._started[run] = self._sources.now()
        run.forget()
        try:
            outcome = await self._outcome(run)
        finally:
            del self._started[run]
            if self._computing.get(node) is run:
                del self._computing[node]
        if outcome.error is not None and outcome.failed:
            kind, what = f"Computing {node.derived.path}", f"Computing {describe(node.address)}"
            self._log.add(kind, f"{what} failed", outcome.error, sensitive=run.basis().sensitive)
        return self._result(run, outcome, run.waves())

    async def _outcome(self, run: Run) -> Outcome:
        """Whatever goes wrong in `compute` is a fault, and not an exception."""
        derived, address = run.node.derived, run.address
        try:
            context = DerivedContext(address[2], partial(self._get, run))
            value = await call_compute(derived, context, run)
            text, _, _ = values_of(derived, run.basis()).encode(value, address)
            outcome = Outcome(text, partial=bool(run.unanswered()))
        except BaseException as error:
            outcome = Outcome.of_error(error, partial=bool(run.unanswered()))
        await checkpoint_if_cancelled()
        run.view.check()
        return outcome

    async def _get(self, run: Run, state: State[Any] | Derived[Any], partition: str | None) -> Any:
        if run not in self._started:
            raise RuntimeError("a DerivedContext can be used only until its compute returns")
        if isinstance(state, Derived):
            source: Source = state, self._nodes.find(state, partition).address[2]
        else:
            source = self._states.find(state).partition(partition)
        return (await run.read(source)).snapshot().value

    def _result(self, run: Run, outcome: Outcome, waves: Waves) -> Result:
        node, moment, basis = run.node, run.view.moment, run.basis()
        if not outcome.lasting:
            # A watch has to hear when an input arrives that was not waited for.
            awaited = {s: s.head.revision for s in run.unanswered() if isinstance(s, Partition)}
            basis = basis._replace(revisions=awaited | basis.revisions, until=NEVER, stale=True)
        moment = moment._replace(position=max(0, moment.position))
        error = None if outcome.error is None else fault_text(outcome.error)
        last = None if node.result is None else node.result.record
        if last is not None and (last.value, last.error) == (outcome.text, error):
            revision = last.revision
        else:
            revision = next(self._revisions)
        record = record_of(node.address, revision, outcome, basis, moment)
        return Result(node.derived, record, outcome, waves, basis, moment)

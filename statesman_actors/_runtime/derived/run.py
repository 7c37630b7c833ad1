"""One derived partition's reading of its inputs, in one view."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator

import trio

from ..._model.errors import StatesmanError
from ..loads.cycles import cycle_error
from ..partition import Partition
from ..waiting import checkpoint, for_each
from .answers import Answer, Basis, Result, Source, Waves
from .nodes import Node
from .view import Abandoned, View

MAX_DEPTH = 50
"""Derived states may rest on each other this deep. Python's stack is the reason."""


class Run:
    """`derive` gives the answer of a derived input."""

    def __init__(
        self,
        node: Node,
        view: View,
        parent: Run | None,
        derive: Callable[[Source, Run], Awaitable[Answer]],
    ) -> None:
        self.node, self.view, self.address = node, view, node.address
        self._parent, self._derive = parent, derive
        self._asked: list[list[Source]] = []
        self._answers: dict[Source, Answer] = {}
        self._answered = True  # whether an answer has come since the last question
        self.ended = trio.Event()
        self._refuse_endless()

    def _refuse_endless(self) -> None:
        line = [run.node for run in self._line()][::-1]
        if self.node in line[:-1]:
            raise cycle_error(line[line.index(self.node) :])
        if len(line) > MAX_DEPTH:
            raise RecursionError(
                f"{line[0].derived.path} rests on derived states more than {MAX_DEPTH} deep"
            )

    def forget(self) -> None:
        self._asked, self._answers, self._answered = [], {}, True

    async def read(self, source: Source) -> Answer:
        if source not in self._answers:
            if self._answered:
                self._asked.append([])
            self._asked[-1].append(source)
            self._answered = False
        await checkpoint()
        self.view.check()
        try:
            if isinstance(source, Partition):
                answer = await self.view.read(source, self)
            else:
                answer = await self._derive(source, self)
        except (StatesmanError, trio.ClosedResourceError, RecursionError) as error:
            # Were the function to catch this, its result would not depend on the input.
            self.view.fail(error)
            raise Abandoned from None
        self.view.check()
        self._answered = True
        return self._answers.setdefault(source, answer)

    async def finds_unchanged(self, result: Result) -> bool:
        """Read a result's inputs in its order, up to the first wave in which one differs.

        So nothing is read, or loaded, that `compute` would not ask for.
        """
        self.forget()
        for wave in result.waves:
            if len(wave) == 1:
                await self.read(*wave)
            else:
                await for_each(wave, self.read)
            if any(self._answers[source].content != content for source, content in wave.items()):
                return False
        return True

    def basis(self) -> Basis:
        return Basis.of([answer.basis for answer in self._answers.values()])

    def unanswered(self) -> list[Source]:
        return [source for wave in self._asked for source in wave if source not in self._answers]

    def waves(self) -> Waves:
        answers = self._answers
        return [{s: answers[s].content for s in wave if s in answers} for wave in self._asked]

    def _line(self) -> Iterator[Run]:
        run: Run | None = self
        while run is not None:
            yield run
            run = run._parent

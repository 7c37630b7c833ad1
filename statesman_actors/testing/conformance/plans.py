"""What `write_planned` promises. A provider that takes no plans passes by doing the work."""

from collections.abc import Callable
from typing import Any

import pytest
from msgspec.structs import replace

from ...providers import Cell, Provider, Tip, Writer
from ...providers.plan import Plan, position_blank, time_blank
from .harness import END, EPOCH, A, B, Log, case, everything, opened, write

_SESSION, _OTHER = 2**46 + 1, 2**46 + 2
_TIP = Tip(2, EPOCH + 2, _OTHER)

_WRONG: dict[str, dict[str, Any]] = {
    "an older base": {"bases": [(A, 1)]},
    "a base that is taken for absent": {"bases": [(A, 0)]},
    "another value in a cell": {"expected": [Cell("lease", "2")]},
    "a cell that is taken for absent": {"expected": [Cell("lease", None)]},
    "a claim that does not stand": {"claim": (1, 5)},
    "a position that the tip has not reached": {"marks": [(_OTHER, 3)]},
    "a session that is unknown": {"marks": [(77, 1)]},
    "a clock that is behind the tip": {"now": EPOCH - 3600 * 10**6},
    "a number that is fenced off": {"number": 9},
}


def _prepare(tx: Writer) -> None:
    tx.set_tip(_TIP)
    tx.put([Cell("lease", "1"), Cell("outcome", "[9]")])


def _plan() -> Plan:
    """Its one record has position 1, and a time before the tip's."""
    return Plan(
        number=10,
        outcome=Cell("outcome", None, EPOCH + 100),
        session=_SESSION,
        now=EPOCH + 5,
        claim=None,
        marks=[(_OTHER, 2)],
        bases=[(A, 2), (B, 0)],
        expected=[Cell("lease", "1"), Cell("unused", None)],
        records=Log([B]).records,
        cells=[Cell("lease", None), Cell("new", f"[{position_blank(1)},{time_blank(EPOCH)}]")],
        session_prefix="session/",
        session_lifetime=100,
    )


def _noting(tips: list[Tip]) -> Callable[[Writer], None]:
    return lambda tx: tips.append(tx.tip())


class PlanCases:
    @case
    async def test_a_plan_lands_behind_the_tip_or_else_the_work_runs(
        self, provider: Provider
    ) -> None:
        plan, worked = _plan(), list[Tip]()
        async with opened(provider, Log([A, A])):
            await write(provider, _prepare)
            before = await provider.read(everything)
            if (tip := await provider.write_planned(_plan, _noting(worked))) is None:
                assert (worked, await provider.read(everything)) == ([_TIP], before)
                return
            assert (tip, worked) == (_TIP, [])
            assert await provider.read(lambda tx: tx.tip()) == Tip(3, EPOCH + 2, _SESSION, 2)
            moved = replace(plan.records[0], position=3, time=EPOCH + 2)
            assert await provider.read(lambda tx: tx.log(2, END, 10)) == [moved]
            assert await provider.read(lambda tx: tx.heads([(B, 0)])) == [moved]
            cells = {c.key: c for c in await provider.read(lambda tx: tx.scan("", None, 10))}
        outcome = cells.pop("outcome").value or ""
        assert outcome.replace(" ", "") == f"[10,2,{EPOCH + 2},{_OTHER},0,0,0]"
        assert set(cells.values()) == {
            Cell("new", f"[3,{EPOCH + 2}]"),
            Cell(f"session/{_OTHER}", "2", EPOCH + 105),
        }

    @pytest.mark.parametrize("wrong", _WRONG)
    @case
    async def test_a_plan_that_assumes_wrongly_stores_nothing_and_the_work_runs(
        self, provider: Provider, wrong: str
    ) -> None:
        plan, worked = _plan()._replace(**_WRONG[wrong]), list[Tip]()
        async with opened(provider, Log([A, A])):
            await write(provider, _prepare)
            before = await provider.read(everything)
            assert await provider.write_planned(lambda: plan, _noting(worked)) is None
            assert (worked, await provider.read(everything)) == ([_TIP], before)

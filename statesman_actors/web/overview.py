"""The answers about a whole root. None runs a loader or writes."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

import attrs
import trio

from .._admin import actions, stored, summary
from .._admin.scans import Census, Growth
from .._admin.shown import Shown, moment, stuck_item
from .._ledger import cursors
from .._ledger import stuck as stuck_work
from .._ledger.lags import Lag
from .._model.errors import StatesmanError
from .._model.events import Health, Problem
from .._model.snapshots import HIDDEN
from .._model.times import micros
from ..providers.protocol import Reader
from .access import CONSUMER, PROBLEM, STUCK, Access, allowed
from .asking import Ask
from .source import PATIENCE, Source


async def session(ask: Ask) -> Shown:
    """It asks storage nothing, so the page can start in an outage."""
    ledger = ask.source.ledger
    return {
        "root": ask.source.root,
        "namespace": getattr(ledger.provider, "namespace", None),
        "access": ask.access.name,
        "read_only": ledger.provider.read_only,
        "now": moment(ledger.now()),
    }


async def manifest(ask: Ask) -> Shown:
    root, manifests = ask.source.root, await ask.source.read(stored.usable_manifests)
    return manifests.get(root) or {"root": root, "fingerprint": None, "states": []}


async def states(ask: Ask) -> Shown:
    source = ask.source

    def start(tx: Reader) -> Census:
        return Census(list(source.states(tx).values()), tx.tip().position, source.ledger.now())

    census = None
    if ask.number("counts", 0, 1) != 0:
        census = await source.long_reads.run("census", start, keep=True)
    storage, known = await source.read(lambda tx: (summary.storage(tx), source.states(tx)))
    found = [
        summary.declared(state) | (summary.counted(state, census) if census else {})
        for state in known.values()
    ]
    return storage | {"counted_at": moment(census.now) if census else None, "states": found}


async def rate(ask: Ask) -> Shown:
    """The log's position at moments of the last two minutes, oldest first."""

    def start(tx: Reader) -> Growth:
        now = ask.source.ledger.now()
        return Growth([now - micros(ago) for ago in range(0, 121, 6)], tx.tip().position)

    found = sorted((await ask.source.long_reads.run("rate", start)).positions.items())
    return {"samples": [{"position": position, "now": moment(at)} for at, position in found]}


async def health(ask: Ask) -> Shown:
    source, access = ask.source, ask.access
    report, statistics = await source.health(), source.statistics()
    hidden = None
    if report.problems and report.storage_ok:
        with trio.move_on_after(PATIENCE), contextlib.suppress(StatesmanError):
            hidden = await source.read(lambda tx: _secret_subjects(source, report, tx))
    problems = (
        attrs.asdict(problem) | ({"error": HIDDEN} if _may_be_secret(problem, hidden) else {})
        for problem in report.problems
    )
    return {
        "ok": report.ok,
        "storage_ok": report.storage_ok,
        "storage_error": report.storage_error if access >= Access.VALUES else None,
        "writer_ok": report.writer_ok,
        "failing_loads": [attrs.asdict(loads) for loads in report.failing_loads],
        "problems": [allowed(access, problem, PROBLEM) for problem in problems],
        "statistics": statistics and attrs.asdict(statistics),
    }


def _secret_subjects(source: Source, report: Health, tx: Reader) -> set[str]:
    """A root that opened before a state was marked sensitive does not hide its errors itself."""
    paths, root = _hidden_paths(source, tx), source.root
    names = summary.quoting_consumers(tx, root, paths)
    if paths:  # of a failure that has ended since the report, storage no longer knows the state
        failing = {name for name, cursor in cursors.of_root(tx, root).items() if cursor.failure}
        names |= {each.subject for each in report.problems if each.kind == "consumer"} - failing
    return {*names, *(f"{root}:{path}" for path in paths)}


def _may_be_secret(problem: Problem, subjects: Collection[str] | None) -> bool:
    """`subjects` is `None` if storage cannot say which are sensitive."""
    if problem.kind in ("rewound", "writes", "upkeep"):
        return False
    starts = tuple(f"{subject}{mark}" for subject in subjects or () for mark in "[ ")
    return subjects is None or f"{problem.subject} ".startswith(starts)


def _hidden_paths(source: Source, tx: Reader) -> set[str]:
    return {path for path, state in source.states(tx).items() if state.hidden}


async def stuck(ask: Ask) -> Shown:
    source, limit, after = ask.source, ask.limit(), ask.optional("after")
    if after is not None:
        stuck_work.check_id(after)
    (page, following), hidden = await source.read(
        lambda tx: (
            stuck_work.page_and_next(tx, source.root, after, limit),
            _hidden_paths(source, tx),
        )
    )
    items = (stuck_item(item, hidden=item.path in hidden) for item in page)
    return {"stuck": [allowed(ask.access, item, STUCK) for item in items], "next_after": following}


async def consumers(ask: Ask) -> Shown:
    source = ask.source

    def show(tx: Reader, consumer: Shown) -> Shown:
        if consumer["error"] is None:
            return consumer | {"failing_on": None}
        kind, _, message = consumer["error"].partition(":")
        error = {"type": kind, "message": message.strip()}
        return consumer | {"error": error, "failing_on": failing_on(tx, consumer["name"])}

    def failing_on(tx: Reader, name: str) -> Shown | None:
        try:
            change = actions.failing_change(tx, source.root, name)
        except ValueError:
            return None
        return {"position": change.position, "path": change.path, "partition": change.partition}

    def read(tx: Reader, lags: dict[str, Lag]) -> list[Shown]:
        hidden, now = _hidden_paths(source, tx), source.ledger.now()
        found = summary.consumers(tx, source.root, lags, hidden, now)
        return [allowed(ask.access, show(tx, consumer), CONSUMER) for consumer in found]

    return {"consumers": await source.lags.read(source.ledger.read_at_tip, read)}

"""Pruning, in bounded steps.

A record can leave the window in two ways: its partition gets more records, or the floor moves
past a later record of its partition. Either way a record of that partition marks the spot in the
log. So each state has two sweeps through the log, one behind the tip and one behind the floor,
and a step looks only at the partitions that it passes. Neither sweep passes a consumer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._model import keys
from .._model.policies import Retention
from .._model.records import Address, Extent, Stamp
from .._model.times import micros
from ..providers.protocol import Pairs, Reader, Writer
from . import cursors, pins, receipts, window
from .catalog import cell, content, says_sensitive, stored_retention

STEP = 8192
"""Positions that one step sweeps, and expired cells that it deletes."""

_COUNTS, _FLOOR = "counts", "floor"


def trim(tx: Writer, first_kept: Pairs) -> None:
    """Delete old revisions, and record for feeds how far each state's log now has gaps.

    The values that receipts need are copied first, unless their state is sensitive.
    """
    by_mark: dict[str, list[tuple[Address, int]]] = defaultdict(list)
    for pair in first_kept:
        by_mark[keys.key(keys.PRUNED, *pair[0][:2])].append(pair)
    flags = {address: keys.key(keys.SENSITIVE, *address[:2]) for address, _ in first_kept}
    found = {each.key: each for each in tx.cells([*by_mark, *set(flags.values())])}
    sensitive = {address for address, flag in flags.items() if says_sensitive(found.get(flag))}
    pins.release(tx, first_kept, sensitive)
    gone = {key: tx.trim(pairs) for key, pairs in by_mark.items()}
    tx.put([cell(key, last) for key, last in gone.items() if last > content(found.get(key), 0)])


def note_gap(tx: Writer, root: str, path: str, position: int) -> None:
    """Records of the state up to this position have been removed by other means than `trim`."""
    if position > gapless_after(tx, root, [path]):
        tx.put([cell(keys.key(keys.PRUNED, root, path), position)])


def gapless_after(tx: Reader, root: str, paths: Iterable[str]) -> int:
    """The position after which no record of those states has been removed."""
    marks = tx.cells([keys.key(keys.PRUNED, root, path) for path in paths])
    return max(map(content, marks), default=0)


class Progress(NamedTuple):
    more: bool  # another step has work to do now
    wake_at: int  # when the passing of time will next give it some


class _Sweep(NamedTuple):
    key: str
    path: str
    retention: Retention
    kind: str
    cursor: int
    horizon: int


def step(
    tx: Writer, root: str, retentions: Mapping[str, Retention], now: int, upto: int
) -> Progress:
    """Prune a little. Nothing that a reader at position `upto` has yet to see is removed."""
    more = tx.expire(now, STEP) == STEP
    sweeps, wake_at = _sweeps(tx, root, retentions, now, upto)
    behind = [sweep for sweep in sweeps if sweep.cursor < sweep.horizon]
    if not behind:
        return Progress(more, wake_at)
    start, end = min((sweep.cursor, sweep.horizon) for sweep in behind)
    if end - start > STEP and (first := tx.stamp(start)) is not None:
        end = min(end, first.position - 1 + STEP)  # skip positions that are already pruned
    moving = [sweep for sweep in behind if sweep.cursor == start]
    touched = tx.touched(start, end, root)
    cuts: dict[Address, int] = {}
    for sweep in moving:
        for address, revision in _cuts(tx, sweep, touched).items():
            if revision > cuts.get(address, 1):
                cuts[address] = revision
    trim(tx, list(cuts.items()))
    tx.put([cell(sweep.key, end) for sweep in moving])
    return Progress(
        more or len(moving) < len(behind) or any(s.horizon > end for s in moving), wake_at
    )


def _cuts(tx: Reader, sweep: _Sweep, touched: list[tuple[Extent, int]]) -> dict[Address, int]:
    own = [(head, latest) for head, latest in touched if head.address[1] == sweep.path]
    if sweep.kind == _FLOOR:
        return {head.address: latest for head, latest in own}
    kept = window.first_kept(tx, sweep.retention, [head for head, _ in own])
    return {head.address: min(latest, kept[head.address]) for head, latest in own}


def _sweeps(
    tx: Reader, root: str, retentions: Mapping[str, Retention], now: int, upto: int
) -> tuple[list[_Sweep], int]:
    stored, end = stored_retention(tx), tx.tip().position
    consumers = cursors.of_root(tx, root).values()
    floors: dict[Retention, int] = {}
    sweeps = []
    spared = [c.spared_until for c in consumers if c.spared_until > now]
    wake_at = min([receipts.sweep_at(tx), *spared])
    for path, own in retentions.items():
        retention = stored.narrowed(own)
        limit = cursors.handled_upto(consumers, path, now, min(upto, end))
        horizons = {}
        if retention.revisions or retention.payload_bytes:
            horizons[_COUNTS] = limit
        if retention.seconds or retention.positions:
            if retention not in floors:
                floor = window.floor(tx, retention, now, end)
                floors[retention] = window.last_within(tx, "commit_end", floor, floor).position
                if retention.seconds and (following := tx.stamp(floor)) is not None:
                    wake_at = min(wake_at, _old_enough_at(following, retention.seconds, now))
            horizons[_FLOOR] = min(limit, floors[retention])
        for kind, horizon in horizons.items():
            key = keys.key(keys.SWEEP, root, path, kind, _limits(retention))
            sweeps.append(_Sweep(key, path, retention, kind, 0, horizon))
    reached = {found.key: content(found) for found in tx.cells([sweep.key for sweep in sweeps])}
    return [sweep._replace(cursor=reached.get(sweep.key, 0)) for sweep in sweeps], wake_at


def _old_enough_at(stamp: Stamp, seconds: float, now: int) -> int:
    """When the record will be `seconds` old. A commit time in the future counts as now."""
    return min(stamp.time, now) + micros(seconds)


def _limits(retention: Retention) -> str:
    """Part of a sweep's key, so that under another retention it starts from the beginning."""
    limits = retention.revisions, retention.seconds, retention.positions, retention.payload_bytes
    return ",".join(str(limit or "") for limit in limits)

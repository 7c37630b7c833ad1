"""A namespace at a glance: its size, its states with their counts, work and consumers."""

from collections.abc import Collection
from typing import Any

import attrs

from .._ledger import backlog, catalog, cursors
from .._ledger.lags import Lag, Lags
from .._model.snapshots import HIDDEN
from .._model.status import Status
from ..providers.inspection import Inspector, Usage
from ..providers.protocol import Reader
from . import stored
from .scans import Census, finish
from .shown import Shown, moment
from .stored import StoredState

STATUSES = [status.value for status in Status if status is not Status.ABSENT]

_MEGABYTE = 1_000_000


def gather(tx: Reader, namespace: str, manifests: dict[str, Any], now: int) -> Shown:
    """`manifests` are those of the roots to include."""
    states = [state for state in stored.states(tx) if state.root in manifests]
    census = finish(Census(states, tx.tip().position, now), tx)

    def root(name: str) -> Shown:
        own = [state for state in states if state.root == name]
        hidden = {state.path for state in own if state.hidden}
        work = backlog.of_root(tx, name, [state.path for state in own], now)
        return {
            "name": name,
            "fingerprint": manifests[name]["fingerprint"],
            "states": [declared(state) | counted(state, census) for state in own],
            "work": [each._asdict() for each in work],
            "consumers": consumers(tx, name, Lags(name).at(tx), hidden, now),
        }

    records = sum(usage.records for usage in census.usage.values())
    whole = {"namespace": namespace, **storage(tx), "records": records}
    return whole | {"roots": list(map(root, manifests))}


def storage(tx: Reader) -> Shown:
    """What is known of the namespace without counting."""
    tip, inspector = tx.tip(), Inspector.of(tx)
    return {
        "position": tip.position,
        "last_commit_at": moment(tip.time) if tip.position else None,
        "size_bytes": inspector and _megabytes(inspector.size()) * _MEGABYTE,
        "retention": attrs.asdict(catalog.stored_retention(tx)),
        "writer_claim": tip.token if tip.claimed else None,
    }


def declared(state: StoredState) -> Shown:
    return {
        "path": state.path,
        "declared": state.partitioned is not None,
        "partitioned": state.partitioned,
        "sensitive": state.hidden,
        "retention": attrs.asdict(state.retention),
    }


def counted(state: StoredState, census: Census) -> Shown:
    counts = census.counts.get((state.root, state.path)) or dict[str, int]()
    usage = census.usage.get((state.root, state.path), Usage())
    return {
        "partitions": sum(counts.values()),
        "counts": {status: counts.get(status, 0) for status in STATUSES},
        "records": usage.records,
        "bytes": _roughly(usage.bytes) if state.hidden else usage.bytes,
    }


def _megabytes(size: int) -> int:
    """Rounded up. A finer size of the database would grow by the length of each new secret."""
    return -(-size // _MEGABYTE)


def _roughly(size: int) -> int:
    """Up to 1, 2, 4, 8… MB, which shows what fills the disk but not how long a secret is."""
    return size and _MEGABYTE << (_megabytes(size) - 1).bit_length()


def consumers(
    tx: Reader, root: str, lags: dict[str, Lag], hidden: Collection[str], now: int
) -> list[Shown]:
    """`hidden` are the paths of the root's hidden states."""
    quoting, found = quoting_consumers(tx, root, hidden), []
    for name, lag in lags.items():
        shown = attrs.asdict(lag.report(name, now)) | {"paths": lag.cursor.paths}
        if (failure := lag.cursor.failure) is not None:
            shown["failing_since"] = moment(failure.since)
            if name in quoting:
                shown["error"] = f"{failure.error_type}: {HIDDEN}"
        found.append(shown)
    return found


def quoting_consumers(tx: Reader, root: str, paths: Collection[str]) -> set[str]:
    """Those whose error may quote a value of one of these states."""
    return {
        name
        for name, cursor in cursors.of_root(tx, root).items()
        if (failure := cursor.failure) is not None
        and any(path in paths for path in ([failure.path] if failure.path else cursor.positions))
    }

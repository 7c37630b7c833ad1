"""A namespace at a glance: its size, its states with their counts, and its consumers."""

from typing import Any

import attrs

from .._ledger import catalog, cursors
from .._model.status import Status
from ..providers.inspection import Inspector
from ..providers.protocol import Reader
from . import stored
from .shown import Shown, moment
from .stored import StoredState

STATUSES = [status.value for status in Status if status is not Status.ABSENT]


def gather(tx: Reader, namespace: str, manifests: dict[str, Any], now: int) -> Shown:
    """`manifests` are those of the roots to include."""
    tip, inspector, states = tx.tip(), Inspector(tx), stored.states(tx)
    return {
        "namespace": namespace,
        "position": tip.position,
        "last_commit_at": moment(tip.time) if tip.position else None,
        "records": inspector.records(),
        "size_bytes": inspector.size(),
        "retention": attrs.asdict(catalog.stored_retention(tx)),
        "writer_claim": tip.token if tip.claimed else None,
        "roots": [
            {
                "name": name,
                "fingerprint": manifest["fingerprint"],
                "states": [_state(inspector, s, now) for s in states if s.root == name],
                "consumers": [_consumer(*item, now) for item in cursors.lags(tx, name).items()],
            }
            for name, manifest in manifests.items()
        ],
    }


def _state(inspector: Inspector, state: StoredState, now: int) -> Shown:
    counts = inspector.counts(state.root, state.path, state.at(now))
    return {
        "path": state.path,
        "declared": state.partitioned is not None,
        "sensitive": state.sensitive,
        "retention": attrs.asdict(state.retention),
        "partitions": sum(counts.values()),
        "counts": {status: counts.get(status, 0) for status in STATUSES},
    }


def _consumer(name: str, lag: cursors.Lag, now: int) -> Shown:
    since = None if lag.failure is None else moment(lag.failure.since)
    return attrs.asdict(lag.report(name, now)) | {"failing_since": since}

"""What `info` says about a namespace."""

from __future__ import annotations

from typing import Any

import attrs
from rich.filesize import decimal

from .._ledger import catalog, cursors, stored
from .._ledger.stored import StoredState
from .._model.records import Status
from ..providers.protocol import Reader
from ..providers.sql.inspection import Inspector
from . import output
from .records import Shown, moment
from .store import now, roots

STATUSES = [status.value for status in Status if status is not Status.ABSENT]


def gather(tx: Reader, namespace: str, root: str | None) -> Shown:
    manifests = roots(tx, root)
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
                "states": [_state(inspector, state) for state in states if state.root == name],
                "consumers": [_consumer(*item) for item in cursors.lags(tx, name).items()],
            }
            for name, manifest in manifests.items()
        ],
    }


def _state(inspector: Inspector, state: StoredState) -> Shown:
    counts = inspector.counts(state.root, state.path, now(), state.fresh_for)
    return {
        "path": state.path,
        "declared": state.partitioned is not None,
        "sensitive": state.sensitive,
        "retention": attrs.asdict(state.retention),
        "partitions": sum(counts.values()),
        "counts": {status: counts.get(status, 0) for status in STATUSES},
    }


def _consumer(name: str, lag: cursors.Lag) -> Shown:
    since = None if lag.failure is None else moment(lag.failure.since)
    return attrs.asdict(lag.report(name, now())) | {"failing_since": since}


def print_(info: Shown) -> None:
    claim = info["writer_claim"]
    output.fields(
        [
            ("namespace", info["namespace"]),
            ("position", info["position"]),
            ("last commit", info["last_commit_at"]),
            ("records", info["records"]),
            ("size", decimal(info["size_bytes"])),
            ("retention", _limits(info["retention"]) or "everything"),
            ("writer claim", "none" if claim is None else f"token {claim}"),
        ]
    )
    states = [
        (root["name"], state["path"], *state["counts"].values(), _notes(state))
        for root in info["roots"]
        for state in root["states"]
    ]
    consumers = [
        (root["name"], *_consumer_row(each)) for root in info["roots"] for each in root["consumers"]
    ]
    for columns, rows in (
        (["root", "state", *STATUSES, "notes"], states),
        (["root", "consumer", "position", "lag", "seconds", "failing_since", "error"], consumers),
    ):
        if rows:
            output.lines("")
            output.table(columns, rows)


def _consumer_row(consumer: Shown) -> tuple[object, ...]:
    behind = consumer["position"], consumer["lag"], f"{consumer['seconds']:.1f}"
    return consumer["name"], *behind, consumer["failing_since"], consumer["error"]


def _limits(retention: dict[str, Any]) -> str:
    return " ".join(f"{name}={limit}" for name, limit in retention.items() if limit)


def _notes(state: Shown) -> str:
    notes = (
        "" if state["declared"] else "undeclared",
        "sensitive" if state["sensitive"] else _limits(state["retention"]),
    )
    return " ".join(filter(None, notes))

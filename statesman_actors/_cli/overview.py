"""How `info` prints a namespace's summary."""

from typing import Any

from rich.filesize import decimal

from .._admin.shown import Shown
from .._admin.summary import STATUSES
from . import output


def print_summary(info: Shown) -> None:
    claim = info["writer_claim"]
    output.fields(
        [
            ("namespace", info["namespace"]),
            ("position", info["position"]),
            ("last commit", info["last_commit_at"]),
            ("records", info["records"]),
            ("size", f"≤ {decimal(info['size_bytes'])}"),
            ("retention", _limits(info["retention"]) or "everything"),
            ("writer claim", "none" if claim is None else f"token {claim}"),
        ]
    )
    states = [
        (root["name"], *_state_row(state)) for root in info["roots"] for state in root["states"]
    ]
    work = [(root["name"], *_work_row(each)) for root in info["roots"] for each in root["work"]]
    consumers = [
        (root["name"], *_consumer_row(each)) for root in info["roots"] for each in root["consumers"]
    ]
    for columns, rows in (
        (["root", "state", *STATUSES, "records", "bytes", "notes"], states),
        (["root", "state", "work", "status", "items", "oldest"], work),
        (["root", "consumer", "position", "lag", "seconds", "failing_since", "error"], consumers),
    ):
        if rows:
            output.lines("")
            output.table(columns, rows)


def _state_row(state: Shown) -> tuple[object, ...]:
    rounded = state["sensitive"] and state["bytes"] > 0
    stored = state["records"], "≤ " * rounded + decimal(state["bytes"])
    return state["path"], *state["counts"].values(), *stored, _notes(state)


def _work_row(work: Shown) -> tuple[object, ...]:
    at_least = "≥ " * work["capped"]
    amounts = f"{at_least}{work['items']}", f"{at_least}{work['age']:.0f} s"
    return work["path"] or None, f"{work['kind']}s", work["status"], *amounts


def _consumer_row(consumer: Shown) -> tuple[object, ...]:
    behind = consumer["position"], consumer["lag"], f"{consumer['seconds']:.1f}"
    return consumer["name"], *behind, consumer["failing_since"], consumer["error"]


def _limits(retention: dict[str, Any]) -> str:
    return " ".join(f"{name}={limit}" for name, limit in retention.items() if limit)


def _notes(state: Shown) -> str:
    retention = state["retention"]
    notes = (
        "" if state["declared"] else "undeclared",
        "sensitive" * state["sensitive"],
        "" if state["sensitive"] and retention["revisions"] == 1 else _limits(retention),
    )
    return " ".join(filter(None, notes))

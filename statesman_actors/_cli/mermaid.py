"""A stored manifest as a Mermaid flowchart: the root, its states, and what changes them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

_TRAITS = "partitioned", "loader", "timer", "sensitive", "secrets"


def flowchart(manifest: Any) -> Iterator[str]:
    yield "flowchart LR"
    yield f"  root(({_label(manifest['root'])}))"
    signals: dict[str, str] = {}
    for number, state in enumerate(manifest["states"]):
        node, traits = f"state{number}", ", ".join(t for t in _TRAITS if state.get(t))
        yield f"  root --- {node}[{_label(state['path'], traits)}]"
        for index, name in enumerate(state["commands"]):
            yield f"  {node}command{index}([{_label(name)}]) --> {node}"
        for name in state["refresh"]["on_signals"]:
            signal = signals.setdefault(name, f"signal{len(signals)}")
            yield f"  {signal}>{_label(name)}] -.-> {node}"


def _label(*lines: str) -> str:
    """Whatever Mermaid or HTML could read as syntax becomes a numeric entity."""
    escaped = (re.sub(r"[^\w /,.-]", lambda m: f"#{ord(m[0])};", line) for line in lines if line)
    return '"' + "<br>".join(escaped) + '"'

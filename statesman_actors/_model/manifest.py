"""The deterministic description of a root."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any

import attrs
import msgspec

from .declarations import State
from .errors import DeclarationError
from .values import MISSING


@attrs.frozen
class Manifest:
    """A root's name and states, by path. Equal declarations give equal fingerprints."""

    name: str
    states: tuple[State[Any], ...]

    @classmethod
    def of(cls, name: str, states: Iterable[State[Any]]) -> "Manifest":
        by_path: dict[str, State[Any]] = {}
        for state in states:
            if not isinstance(state, State):
                raise TypeError(f"a root holds State objects, not {type(state).__name__}")
            if state.path in by_path:
                raise DeclarationError(f"Root {name!r} has {state.path} twice: list it once")
            by_path[state.path] = state
        return cls(name, tuple(by_path[path] for path in sorted(by_path)))

    @property
    def fingerprint(self) -> str:
        """SHA-256, in hex, over paths, value shapes, versions, policies and command names."""
        return _fingerprint([description(state) for state in self.states])

    def to_json(self) -> str:
        return document(self.name, [description(state) for state in self.states])


def document(root: str, described: list[dict[str, object]]) -> str:
    """The JSON of a manifest whose states have these descriptions."""
    whole = {"root": root, "fingerprint": _fingerprint(described), "states": described}
    return msgspec.json.encode(whole, order="sorted").decode()


def _fingerprint(described: list[dict[str, object]]) -> str:
    return hashlib.sha256(msgspec.json.encode(described, order="sorted")).hexdigest()


def description(state: State[Any]) -> dict[str, object]:
    refresh = _policy(state.refresh)
    refresh["on_signals"] = sorted(set(state.refresh.on_signals))
    refresh["warm"] = sorted(set(state.refresh.warm), key=str)
    if state.refresh.repeatable is None:  # applications pin fingerprints that predate this field
        del refresh["repeatable"]
    effects = sorted(cls.__name__ for cls, handler in state.effects.items() if handler is not None)
    indexes = [index.description() for index in state._indexes]
    # Applications pin fingerprints that predate these, so they are left out when not in use.
    newer = {"effects": effects, "expire_after": state.expire_after, "indexes": indexes}
    newer["secrets"] = state._values.has_secrets
    return {name: given for name, given in newer.items() if given} | {
        "path": state.path,
        "shape": state._values.declaration.shape,
        "version": state.version,
        "migrations": sorted(state.migrations),
        "partitioned": state.partitioned,
        "initial": state.initial is not MISSING,
        "loader": state.loader is not None,
        "codec": state.codec is not None,
        "timer": sorted(filter(None, state._timers)) or bool(state._timers),  # names, if it has any
        "commands": sorted(command.__name__ for command in state.reducers),
        "freshness": _policy(state.freshness),
        "refresh": refresh,
        "retention": _policy(state.retention),
        "skip_unchanged": state.skip_unchanged,
        "sensitive": state.sensitive,
    }


def _policy(policy: attrs.AttrsInstance) -> dict[str, object]:
    """JSON has no infinity, so an endless duration is null."""
    return {k: None if v == math.inf else v for k, v in attrs.asdict(policy).items()}

"""One request, once it is authorized: what it may do, and its checked parameters."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .._model import checks
from .access import Access
from .source import Source


class Forbidden(Exception):
    pass


class Ask(NamedTuple):
    """`given` is the query of a GET, or the body of a POST."""

    source: Source
    access: Access
    given: Mapping[str, object]

    def require(self, level: Access, what: str = "This") -> None:
        if self.access < level:
            raise Forbidden(f"{what} needs the access level {level.name}.")

    def only(self, names: str) -> None:
        """Without this, a mistyped `partition` would make an action hit every partition."""
        if unknown := sorted(self.given.keys() - set(names.split())):
            raise ValueError(f"There is no parameter {unknown[0][:80]!r}. Choose from: {names}.")

    def text(self, name: str) -> str:
        if (found := self.optional(name)) is None:
            raise ValueError(f"The parameter {name} is missing.")
        return found

    def optional(self, name: str) -> str | None:
        found = self.given.get(name)
        if found is not None and not isinstance(found, str):
            raise ValueError(f"{name} must be a string.")
        return found

    def name(self, name: str) -> str | None:
        """A partition, or a part of one."""
        found = self.optional(name)
        return None if found is None else checks.text(found, name, shortest=0)

    def number(self, name: str, least: int = 0, most: int = 10**15) -> int | None:
        if (found := self.given.get(name)) is None:
            return None
        digits = str(found)
        if not (re.fullmatch("[0-9]{1,20}", digits) and least <= int(digits) <= most):
            raise ValueError(f"{name} must be a whole number from {least} to {most:,}.")
        return int(digits)

    def limit(self, default: int = 100) -> int:
        return self.number("limit", 1, 500) or default

"""Helpers for testing applications and providers. Only `ProviderConformance` needs pytest."""

from typing import TYPE_CHECKING

from .faulty import FaultyProvider, Pause
from .settle import settle

__all__ = ["FaultyProvider", "Pause", "ProviderConformance", "settle"]

if TYPE_CHECKING:
    from .conformance import ProviderConformance
else:

    def __getattr__(name: str) -> object:
        if name != "ProviderConformance":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .conformance import ProviderConformance

        return ProviderConformance

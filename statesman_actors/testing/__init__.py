"""Helpers for testing applications and providers."""

from .faulty import FaultyProvider, Pause
from .settle import settle

__all__ = ["FaultyProvider", "Pause", "settle"]

"""Helpers for testing applications and providers."""

from .settle import settle

__all__ = ["settle"]

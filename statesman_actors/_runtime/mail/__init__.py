"""Durable messages and effects: sending them, finding those that wait, and getting them done."""

"""The rules of state, with no I/O and no Trio."""

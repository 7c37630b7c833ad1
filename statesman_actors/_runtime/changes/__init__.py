"""Following the log: watches, feeds and consumers."""

"""Running loaders: whose turn it is, who waits, and what becomes of the result."""

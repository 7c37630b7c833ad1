"""The Trio side: the root, its actors, and the tasks that serve them."""

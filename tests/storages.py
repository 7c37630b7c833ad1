"""Places to store a ledger in tests. Child processes import this too."""

import statesman_actors as sa

KEEP_ALL = sa.Retention()


class MemoryStorage:
    """Only its one provider object can reach it, so that is what every call returns."""

    kind = "memory"

    def __init__(self):
        self._provider = None

    def provider(self, *, retention=KEEP_ALL):
        if self._provider is None:
            self._provider = sa.MemoryProvider(retention=retention)
        assert self._provider.capabilities.retention == retention, "its retention is fixed"
        return self._provider

    def twin(self):
        """Another object on the same tables, which only a test can make: a second process."""
        twin = sa.MemoryProvider(retention=self.provider().capabilities.retention)
        twin._store = self._provider._store
        return twin


class SharedStorage:
    """A SQLite path or a PostgreSQL URL. Each provider is a separate client of it."""

    def __init__(self, location):
        self.location = str(location)
        self.kind = "postgres" if self.location.startswith("postgres") else "sqlite"

    def provider(self, **options):
        cls = sa.PostgresProvider if self.kind == "postgres" else sa.SQLiteProvider
        return cls(self.location, **options)

    def twin(self):
        return self.provider()

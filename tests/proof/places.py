"""Empty storage for the harnesses that run outside pytest."""

import contextlib
import tempfile
from pathlib import Path

from tests.postgres_cluster import Cluster, Schemas


@contextlib.contextmanager
def folder():
    with tempfile.TemporaryDirectory(prefix="statesman-proof-") as name:
        yield Path(name)


@contextlib.contextmanager
def _sqlite_file():
    with folder() as path:
        yield str(path / "ledger.db")


@contextlib.contextmanager
def locations(kind, **settings):
    """A function whose every `with` gives a new SQLite file, or a schema of a new cluster."""
    if kind == "sqlite":
        yield _sqlite_file
        return
    with Cluster(**settings) as cluster, contextlib.closing(Schemas(cluster.url)) as schemas:
        yield schemas.fresh

"""Storage fixtures. A test that asks for one runs on every provider that can play the part."""

import pytest

from tests.storages import MemoryStorage, SharedStorage

SHARED = ["sqlite"]


def _storage(request, tmp_path):
    if request.param == "memory":
        return MemoryStorage()
    return SharedStorage(tmp_path / "ledger.db")


@pytest.fixture(params=["memory", *SHARED])
def storage(request, tmp_path):
    """Empty storage. `storage.provider()` opens it, also after a restart."""
    return _storage(request, tmp_path)


@pytest.fixture(params=SHARED)
def shared(request, tmp_path):
    """Empty storage that several providers, and other processes, can use at once."""
    return _storage(request, tmp_path)


@pytest.fixture
def provider(storage):
    return storage.provider()

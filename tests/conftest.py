"""Storage fixtures. A test that asks for one runs on every provider that can play the part."""

import contextlib
import functools
import inspect
import os
import shutil

import pytest

from tests.postgres_cluster import Cluster, Schemas, binaries
from tests.ready_tables import PostgresTables, sqlite_tables
from tests.storages import MemoryStorage, SharedStorage

SHARED = ["sqlite", "postgres"]


def pytest_addoption(parser):
    hosts = ["trio", "asyncio", "uvloop"]
    parser.addoption("--host", choices=hosts, default="trio", help="where async tests open roots")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Under another host, only the async tests run, without those that are about Trio itself."""
    if (host := config.getoption("host")) != "trio":
        from tests.hosts import bridge

        items[:] = [item for item in items if _runs_on_any_host(item)]
        for item in items:
            item.add_marker(pytest.mark.trio(run=functools.partial(bridge.run, host)), append=False)


def _runs_on_any_host(item):
    return inspect.iscoroutinefunction(item.obj) and not item.get_closest_marker("trio_only")


@pytest.fixture(params=["memory", *SHARED])
def storage(request, tmp_path):
    """Empty storage. `storage.provider()` opens it, also after a restart.

    Its tables exist already. A test of how they come about asks for `shared`.
    """
    if request.param == "memory":
        yield MemoryStorage()
    elif request.param == "sqlite":
        template = request.getfixturevalue("sqlite_template")
        yield SharedStorage(shutil.copy(template, tmp_path / "ledger.db"))
    else:
        with request.getfixturevalue("postgres_tables").empty() as url:
            yield SharedStorage(url)


@pytest.fixture(params=SHARED)
def shared(request, tmp_path):
    """Storage without tables that several providers, and other processes, can use at once."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return SharedStorage(tmp_path / "ledger.db")


@pytest.fixture
def provider(storage):
    return storage.provider()


@pytest.fixture
def postgres(postgres_schemas):
    """Empty storage in a PostgreSQL schema of its own."""
    with postgres_schemas.fresh() as url:
        yield SharedStorage(url)


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return sqlite_tables(tmp_path_factory.mktemp("template") / "ledger.db")


@pytest.fixture(scope="session")
def postgres_tables(postgres_schemas):
    with contextlib.closing(PostgresTables(postgres_schemas)) as tables:
        yield tables


@pytest.fixture(scope="session")
def postgres_schemas(request):
    with contextlib.ExitStack() as stack:
        url = os.environ.get("STATESMAN_TEST_POSTGRES")
        if not url:
            request.getfixturevalue("postgres_installed")
            url = stack.enter_context(Cluster(durable=False)).url
        yield stack.enter_context(contextlib.closing(Schemas(url)))


@pytest.fixture(scope="session")
def postgres_installed():
    """For tests that start a `Cluster` of their own."""
    if binaries() is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(
            "PostgreSQL's server is not installed. Install it, or put a URL in "
            "STATESMAN_TEST_POSTGRES for the tests that need no server of their own."
        )

"""What `import statesman_actors` offers."""

import importlib
import importlib.resources
import inspect
import subprocess
import sys

import pytest

import statesman_actors as sa

PROMISED = """
    State Freshness Refresh LoadContext Loaded Codec Manifest Timer fan_in optional Between batched
    open_root Root Handle Read Snapshot Status Operation Capture Change
    MemoryProvider SQLiteProvider PostgresProvider Capabilities Retention
    StatesmanError DeclarationError InvalidValueError SchemaError StateUnavailableError
    ConcurrencyError LoaderCycleError RetryAfter IdempotencyMismatchError HistoryNotRetainedError
    ReadOnlyError WriterChangedError ProviderError CommitUnknownError
"""


def test_all_lists_each_public_attribute_once():
    public = {n for n, v in vars(sa).items() if not n.startswith("_") and not inspect.ismodule(v)}
    assert public <= set(sa.__all__)
    assert len(set(sa.__all__)) == len(sa.__all__)


@pytest.mark.parametrize("name", ["", ".providers", ".testing", ".web"])
def test_every_name_in_all_exists(name):
    module = importlib.import_module(f"statesman_actors{name}")
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_the_promised_names_are_public():
    assert set(PROMISED.split()) - set(sa.__all__) == set()
    testing = importlib.import_module("statesman_actors.testing")
    for name in ("FaultyProvider", "ProviderConformance", "settle"):
        assert callable(getattr(testing, name))


def test_the_enums_have_the_promised_members():
    members = {kind: " ".join(kind.__members__) for kind in (sa.Read, sa.Status, sa.Operation)}
    assert members == {
        sa.Read: "CACHED CURRENT REFRESH_IF_STALE FRESH",
        sa.Status: "ABSENT READY STALE INVALIDATED CLEARED FAULTED",
        sa.Operation: "SET UPDATED REFRESHED INVALIDATED CLEARED FAULTED REVERTED ERASED DELETED",
    }


def test_every_public_class_and_function_has_a_docstring():
    named = {name: getattr(sa, name) for name in sa.__all__}
    defined = {n: v for n, v in named.items() if inspect.isclass(v) or inspect.isfunction(v)}
    assert [name for name, value in defined.items() if not value.__doc__] == []


def test_the_package_is_marked_as_typed():
    assert importlib.resources.files(sa).joinpath("py.typed").is_file()


def test_importing_needs_no_optional_dependency():
    program = """
import sys
sys.modules.update(dict.fromkeys(["psycopg", "opentelemetry", "pytest", "pydantic", "starlette"]))
from statesman_actors import *
from statesman_actors.testing import FaultyProvider, settle
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)

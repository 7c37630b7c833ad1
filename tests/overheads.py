"""A pytest plug-in that cuts the costs which every test and every child process would pay."""

import compileall
import gc
import os
import py_compile
import re
import sys
from unittest import mock

import pytest

from tests.folders import in_memory


def precompile(folder):
    """Spare each child process the compiling, even where Python is told to write no bytecode.

    The bytecode is checked against a hash of its source, so it is never stale.
    """
    if sys.dont_write_bytecode:
        by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
        compileall.compile_dir(folder, quiet=2, rx=_TEST_MODULE, invalidation_mode=by_hash)


_TEST_MODULE = re.compile(r"test_\w+\.py$")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    if folder := in_memory():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's others would spin at each import
    for name in ("statesman_actors", "examples", "tests"):
        precompile(config.rootpath / name)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking through every module and test again and again.

    Meanwhile pytest may save the modules that it rewrites, which it also checks against a hash.
    """
    gc.disable()
    try:
        with mock.patch.object(sys, "dont_write_bytecode", False):
            return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.set_threshold(*gc.get_threshold()[:2], 100)  # full passes only; tests count the others
        gc.enable()


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/proof/"))

"""Telling whether Trio runs on a test's clock."""

import sys

import trio


def is_mock_clock() -> bool:
    """It does not import `trio.testing`, since that imports pytest wherever that is installed."""
    testing = sys.modules.get("trio.testing")
    return testing is not None and isinstance(trio.lowlevel.current_clock(), testing.MockClock)

import pytest

from tests.derived.domain import Computes


@pytest.fixture
def derive():
    return Computes()

import pytest

from tests.web.shop import Shop


@pytest.fixture
def shop():
    return Shop()

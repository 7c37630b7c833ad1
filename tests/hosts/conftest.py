import pytest

from tests.hosts import loops


@pytest.fixture(params=loops.LOOPS)
def loop(request):
    loops.current[:] = [request.param]
    return request.param

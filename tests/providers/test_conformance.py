"""The public suite, on every provider of the package and each kind of claim."""

import pytest

import statesman_actors as sa
from statesman_actors.testing import ProviderConformance
from statesman_actors.testing.conformance.claims import ClaimCases


class TestPlain(ProviderConformance):
    @pytest.fixture
    def second_handle(self, storage):
        return None if storage.kind == "memory" else storage.provider()


class TestSingleWriter(ProviderConformance):
    @pytest.fixture
    def provider(self, shared):
        return shared.provider(single_writer=True)

    @pytest.fixture
    def second_handle(self, shared):
        return shared.provider(single_writer=True)


class TestBounded(ProviderConformance):
    retention = sa.Retention(revisions=4, seconds=600, positions=9, payload_bytes=400)

    @pytest.fixture
    def provider(self, storage):
        return storage.provider(retention=self.retention)

    @pytest.fixture
    def second_handle(self, storage):
        return None if storage.kind == "memory" else storage.provider(retention=self.retention)


class TestEachLimit(ClaimCases):
    @pytest.fixture(
        params=[
            {"revisions": 1},
            {"revisions": 3},
            {"positions": 4},
            {"seconds": 600},
            {"payload_bytes": 100},
            {"revert_only": True},
            {"revert_only": True, "positions": 4},
        ],
        ids=lambda limits: ",".join(f"{name}={limit}" for name, limit in limits.items()),
    )
    def provider(self, request, storage):
        return storage.provider(retention=sa.Retention(**request.param))

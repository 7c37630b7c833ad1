"""The class that a provider's author subclasses."""

import pytest

from ...providers import Provider
from .behaviour import BehaviourCases
from .cells import CellCases
from .claims import ClaimCases
from .contention import ContentionCases
from .plans import PlanCases
from .records import RecordCases
from .removal import RemovalCases
from .transactions import TransactionCases


class ProviderConformance(
    RecordCases,
    RemovalCases,
    CellCases,
    TransactionCases,
    BehaviourCases,
    ClaimCases,
    ContentionCases,
    PlanCases,
):
    """Subclass it as `Test…`, with a fixture `provider`: unopened, on empty storage.

    The provider's claims select what is expected of it, so subclass once for each
    configuration. Each case starts Trio by itself, and needs no pytest plugin.
    """

    @pytest.fixture
    def second_handle(self) -> Provider | None:
        """Another unopened provider, with the same options, on the storage of `provider`.

        A provider that is `shared` or claims `single_writer` fails without one.
        """
        return None

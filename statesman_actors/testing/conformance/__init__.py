"""The contract of a provider, as a pytest suite."""

try:
    import pytest
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ProviderConformance needs pytest: install statesman-actors[testing]", name="pytest"
    ) from error

_CASES = "behaviour", "cells", "claims", "contention", "harness", "plans", "records", "transactions"
pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in _CASES))

from .suite import ProviderConformance  # noqa: E402 (asserts are rewritten on import)

__all__ = ["ProviderConformance"]

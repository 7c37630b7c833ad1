"""The contract of a provider, as a pytest suite."""

import pkgutil

try:
    import pytest
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ProviderConformance needs pytest: install statesman-actors[testing]", name="pytest"
    ) from error

_MODULES = [module.name for module in pkgutil.iter_modules(__path__)]
pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in _MODULES))

from .suite import ProviderConformance  # noqa: E402 (asserts are rewritten on import)

__all__ = ["ProviderConformance"]

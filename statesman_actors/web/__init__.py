"""The inspector: an ASGI application that shows a root and mends it. It needs the extra `web`."""

try:
    import starlette  # noqa: F401
except ImportError as error:
    raise ImportError("The inspector needs: pip install 'statesman-actors[web]'") from error

from .access import Access
from .app import inspector

__all__ = ["Access", "inspector"]

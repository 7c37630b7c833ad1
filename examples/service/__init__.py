"""A web service over statesman-actors: Starlette on hypercorn's Trio worker."""

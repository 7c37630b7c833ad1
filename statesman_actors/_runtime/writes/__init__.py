"""Single writes, transactions, idempotency and leases."""

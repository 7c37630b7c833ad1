"""What the SQL providers share: threads, transactions and every query."""

"""From requests to storage: building commit attempts, and sending them in batches."""

"""One task for each partition that is in use, and its mailbox."""

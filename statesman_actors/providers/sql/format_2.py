"""The step from format 1 to format 2, in SQL that both databases run. It touches no record."""

FORMAT_2 = (
    # Release 0.1.0 reads this column before every write and every head check. It does not know the
    # rules of format 2, so a process of it that is still running has to fail from here on.
    "ALTER TABLE statesman_namespaces RENAME COLUMN session TO last_session",
    # In format 1 a commit may belong to no session. Its rewinding would then go unnoticed.
    "UPDATE statesman_namespaces SET last_session = 1 WHERE last_session = 0 AND position > 0",
    "ALTER TABLE statesman_records ADD COLUMN skew bigint NOT NULL DEFAULT 0",
    "ALTER TABLE statesman_records ADD COLUMN fired text",
    "ALTER TABLE statesman_records ADD COLUMN value_at bigint",
)

"""What `stillair dev` keeps between its starts: a snapshot in the backup's format, and a journal after it."""

"""The rules for a partition: when it becomes a run, and what its deadline does."""

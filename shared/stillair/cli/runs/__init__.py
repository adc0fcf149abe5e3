"""The commands for runs, tasks and backfills."""

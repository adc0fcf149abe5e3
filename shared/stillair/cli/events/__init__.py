"""The commands for events, watchers and lineage."""

"""The commands about assets themselves: `assets`, `lineage` and `watchers`."""

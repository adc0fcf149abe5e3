"""Backing a stack up, restoring it and removing it. `docs/how-to/back-up.md` has the format."""

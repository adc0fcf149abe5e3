"""Backing a stack up, restoring it and removing it. `docs/internals/formats.md` has the format."""

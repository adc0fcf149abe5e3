"""The rules for a run: its creation, and each step of it."""

"""Triggering, reading, clearing and marking runs and their tasks."""

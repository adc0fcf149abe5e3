"""Expiring finished runs and old events."""

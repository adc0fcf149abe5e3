"""Connections, variables and hooks."""

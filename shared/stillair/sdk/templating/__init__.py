"""Jinja templates and macros."""

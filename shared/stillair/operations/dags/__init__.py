"""Listing, pausing, describing and deleting DAGs."""

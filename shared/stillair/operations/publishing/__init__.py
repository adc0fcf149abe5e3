"""Checking and publishing DAG folders and documents."""

"""Runs and task instances as task code sees them. Each is read from the stack when first looked at."""

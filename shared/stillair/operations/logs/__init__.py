"""Reading tasks' logs."""

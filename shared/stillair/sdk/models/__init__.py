"""`DagRun` and `TaskInstance` as task code sees them. Each is read from the stack when first looked at."""

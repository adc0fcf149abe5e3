"""The team's code that runs around every DAG: cluster policies, listeners, and installed plugins."""
